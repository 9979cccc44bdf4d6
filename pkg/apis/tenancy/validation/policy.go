package validation

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// registryPattern is a host, an optional port, and path segments as the OCI distribution specification has them.
var registryPattern = regexp.MustCompile(`^[a-z0-9]+([.-]+[a-z0-9]+)*(:[0-9]+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*$`)

// policy admits no space in any list item: the lists are joined by spaces on their way to the admission policies.
func policy(path *field.Path, policy *v1alpha1.Policy) field.ErrorList {
	errs := slices.Concat(
		OneOf(path.Child("podSecurity"), policy.PodSecurity, v1alpha1.PodSecurityRestricted, v1alpha1.PodSecurityBaseline, v1alpha1.PodSecurityPrivileged),
		OneOf(path.Child("networkIsolation"), policy.NetworkIsolation, v1alpha1.IsolateTenant, v1alpha1.IsolateWorkspace, v1alpha1.IsolateNone),
		Names(path.Child("allowedNamespaceMetadata"), policy.AllowedNamespaceMetadata, namespaceKey),
		nodeSelector(path.Child("nodeSelector"), policy.NodeSelector),
		Each(path.Child("tolerations"), policy.Tolerations, MaxListItems, tolerationKey, toleration),
		Names(path.Child("allowedRegistries"), ptr.Deref(policy.AllowedRegistries, nil), imageRegistry),
		Each(path.Child("allowedServiceTypes"), ptr.Deref(policy.AllowedServiceTypes, nil), MaxListItems,
			func(t v1alpha1.ServiceType) v1alpha1.ServiceType { return t }, serviceType),
		Names(path.Child("allowedExternalIPs"), policy.AllowedExternalIPs, addressBlock),
		Names(path.Child("allowedHosts"), policy.AllowedHosts, allowedHost),
		classes(path.Child("storageClasses"), policy.StorageClasses),
		classes(path.Child("ingressClasses"), policy.IngressClasses),
		classes(path.Child("priorityClasses"), policy.PriorityClasses),
		classes(path.Child("runtimeClasses"), policy.RuntimeClasses),
	)
	if policy.ImagePullPolicy != "" {
		errs = append(errs, OneOf(path.Child("imagePullPolicy"), policy.ImagePullPolicy, v1alpha1.PullAlways, v1alpha1.PullIfNotPresent, v1alpha1.PullNever)...)
	}
	if priority := policy.PriorityClasses; priority != nil && priority.Allowed == nil && strings.HasPrefix(priority.Default, "system-") {
		errs = append(errs, field.Invalid(path.Child("priorityClasses", "default"), priority.Default, `a "system-" class must be listed in allowed`))
	}
	return errs
}

func nodeSelector(path *field.Path, selector map[string]string) field.ErrorList {
	if len(selector) > MaxListItems {
		return field.ErrorList{field.TooMany(path, len(selector), MaxListItems)}
	}
	return metav1validation.ValidateLabels(selector, path)
}

func tolerationKey(t v1alpha1.Toleration) string {
	return strings.Join([]string{t.Key, string(t.Operator), t.Value, string(t.Effect)}, ":")
}

// toleration refuses what the cluster would refuse in each pod that the toleration is added to.
func toleration(path *field.Path, t v1alpha1.Toleration) field.ErrorList {
	errs := Invalid(path.Child("value"), t.Value, validation.IsValidLabelValue(t.Value))
	if t.Operator != "" {
		errs = append(errs, OneOf(path.Child("operator"), t.Operator, v1alpha1.TolerationOpEqual, v1alpha1.TolerationOpExists)...)
	}
	if t.Effect != "" {
		errs = append(errs, OneOf(path.Child("effect"), t.Effect, v1alpha1.TaintEffectNoSchedule, v1alpha1.TaintEffectPreferNoSchedule, v1alpha1.TaintEffectNoExecute)...)
	}
	if t.Key != "" {
		errs = append(errs, Invalid(path.Child("key"), t.Key, validation.IsQualifiedName(t.Key))...)
	} else if t.Operator != v1alpha1.TolerationOpExists {
		errs = append(errs, field.Required(path.Child("key"), "only the operator Exists goes without a key"))
	}
	if t.Operator == v1alpha1.TolerationOpExists && t.Value != "" {
		errs = append(errs, field.Forbidden(path.Child("value"), "the operator Exists takes no value"))
	}
	if t.TolerationSeconds != nil && t.Effect != v1alpha1.TaintEffectNoExecute {
		errs = append(errs, field.Forbidden(path.Child("tolerationSeconds"), "only the effect NoExecute has a time limit"))
	}
	return errs
}

func imageRegistry(entry string) []string {
	host, _, _ := strings.Cut(entry, "/")
	switch {
	case len(entry) > MaxTextBytes:
		return []string{validation.MaxLenError(MaxTextBytes)}
	case !registryPattern.MatchString(entry):
		return []string{`must be a registry or a path in one, in lower case, such as "registry.example.com/acme", with no scheme, tag, wildcard or final slash`}
	case host != "localhost" && !strings.ContainsAny(host, ".:"):
		return []string{`must start with the registry's host, such as "docker.io/library/nginx"`}
	case host == "index.docker.io":
		return []string{`write "docker.io", which covers this name too`}
	}
	return nil
}

func serviceType(path *field.Path, t v1alpha1.ServiceType) field.ErrorList {
	return OneOf(path, t, v1alpha1.ServiceTypeClusterIP, v1alpha1.ServiceTypeNodePort, v1alpha1.ServiceTypeLoadBalancer, v1alpha1.ServiceTypeExternalName)
}

func addressBlock(text string) []string {
	block, err := netip.ParsePrefix(text)
	switch {
	case err != nil || block.Addr().Is4In6():
		return []string{`must be a CIDR, such as "192.0.2.0/24" or "192.0.2.7/32"`}
	case block != block.Masked():
		return []string{"has bits set beyond its prefix; the whole block is " + block.Masked().String()}
	}
	return nil
}

func allowedHost(host string) []string {
	if host != "*" && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) > 0 {
		return []string{`must be a host name in lower case, a wildcard such as "*.acme.example.com", or "*"`}
	}
	return nil
}

func classes(path *field.Path, classes *v1alpha1.Classes) field.ErrorList {
	if classes == nil {
		return nil
	}
	errs := Names(path.Child("allowed"), ptr.Deref(classes.Allowed, nil), validation.IsDNS1123Subdomain)
	if classes.Default == "" {
		return errs
	}
	if classes.Allowed != nil && !slices.Contains(*classes.Allowed, classes.Default) {
		errs = append(errs, field.Invalid(path.Child("default"), classes.Default, "must be one of the allowed classes"))
	}
	return append(errs, Invalid(path.Child("default"), classes.Default, validation.IsDNS1123Subdomain(classes.Default))...)
}
