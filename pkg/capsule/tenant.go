package capsule

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

// maxUnknownFields is where the strict decoder stops counting.
const maxUnknownFields = 100

// translation is the work on one Tenant.
type translation struct {
	inventory
	result *Result
	// claims holds the tenant of each namespace that has been seen.
	claims map[string]string

	from   tenant
	status tenantStatus
	to     v1alpha1.TenantSpec
	errs   []error
}

func (t *translation) report(effect Effect, field, message string) {
	t.result.Findings = append(t.result.Findings, Finding{Effect: effect, Object: "Tenant/" + t.from.Metadata.Name, Field: field, Message: message})
}

func (t *translation) reportIf(set bool, effect Effect, field, message string) {
	if set {
		t.report(effect, field, message)
	}
}

func (t *translation) fail(field, message string) {
	t.errs = append(t.errs, errors.New(field+": "+message))
}

func index(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

func key(field, name string) string { return field + "[" + name + "]" }

func (t *translation) run(obj Object) error {
	if err := t.decode(obj.JSON); err != nil {
		return err
	}
	t.ownMetadata()
	t.lifecycle()
	t.access()
	t.quotas()
	t.rules()
	t.limitRanges()
	t.networkPolicies()
	t.pods()
	t.classLists()
	t.hosts()
	t.services()
	t.namespaceMetadata()
	t.workspaces()
	t.defaults()
	if err := errors.Join(t.errs...); err != nil {
		return err
	}

	translated := &v1alpha1.Tenant{TypeMeta: typeMeta("Tenant"), ObjectMeta: metav1.ObjectMeta{Name: t.from.Metadata.Name}, Spec: t.to}
	defaulted := translated.DeepCopy()
	v1alpha1.SetObjectDefaults_Tenant(defaulted)
	if errs := validation.Tenant(defaulted); len(errs) > 0 {
		return fmt.Errorf("its translation is not a valid Tenantry Tenant: %w", errs.ToAggregate())
	}
	t.result.Tenants = append(t.result.Tenants, translated)
	return nil
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind}
}

func (t *translation) decode(data []byte) error {
	unknown, err := kjson.UnmarshalStrict(data, &t.from, kjson.DisallowUnknownFields)
	if err != nil {
		return err
	}
	if len(unknown) >= maxUnknownFields {
		return fmt.Errorf("has %d or more unknown fields, the first being: %w", maxUnknownFields, unknown[0])
	}
	for _, problem := range unknown {
		var field kjson.FieldError
		if !errors.As(problem, &field) {
			return problem
		}
		t.report(Looser, field.FieldPath(), "is not a field of Capsule 0.14, so it may be a rule that is lost")
	}
	if len(t.from.Status) > 0 {
		if err := kjson.UnmarshalCaseSensitivePreserveInts(t.from.Status, &t.status); err != nil {
			return fmt.Errorf("status: %w", err)
		}
	}
	if spec, _ := json.Marshal(t.from.Spec); bytes.Contains(spec, []byte("${tenant}")) || bytes.Contains(spec, []byte("${workspace}")) {
		t.report(Note, "spec", "holds the text ${tenant} or ${workspace}, which Tenantry replaces with the name")
	}
	return nil
}

func capsuleKey(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return strings.HasSuffix("."+domain, "."+Group) || strings.HasSuffix("."+domain, ".projectcapsule.dev")
}

func (t *translation) ownMetadata() {
	const leftOut = "is not copied, so that no deployment tool takes the new Tenant for its own"
	metadata := &t.from.Metadata
	for _, name := range slices.Sorted(maps.Keys(metadata.Labels)) {
		t.reportIf(name != corev1.LabelMetadataName, Note, key("metadata.labels", name), leftOut)
	}
	for _, name := range slices.Sorted(maps.Keys(metadata.Annotations)) {
		field := key("metadata.annotations", name)
		switch domain, _, _ := strings.Cut(name, "/"); {
		case name == corev1.LastAppliedConfigAnnotation, domain == countQuotaDomain, domain == countUsedDomain, domain == "reconcile.projectcapsule.dev":
		case capsuleKey(name):
			t.report(Looser, field, "is a setting of Capsule's that has no translation")
		default:
			t.report(Note, field, leftOut)
		}
	}
}

func (t *translation) lifecycle() {
	spec := &t.from.Spec
	t.to.MaxWorkspaces = spec.NamespaceOptions.Quota
	t.to.AllowAnyWorkspaceName = spec.ForceTenantPrefix != nil && !*spec.ForceTenantPrefix
	if spec.Cordoned {
		t.to.Cordon = &v1alpha1.Cordon{Reason: "cordoned in Capsule"}
	}
	t.reportIf(spec.PreventDeletion, Note, "spec.preventDeletion", "is not needed to protect namespaces: no tenant can be deleted while it has a workspace, though an empty one can")
	t.reportIf(spec.Data.set, Note, "spec.data", "is left out; a WorkspaceTemplate's parameters do the same job")
}

// defaults reports where Capsule's silence allowed something that Tenantry's does not.
func (t *translation) defaults() {
	spec, policy := &t.from.Spec, &t.to.Policy
	for _, rule := range []struct {
		applies bool
		field   string
		message string
	}{
		{policy.PodSecurity == "", "podSecurity", "pods must meet the baseline Pod Security level"},
		{policy.NetworkIsolation == "", "networkIsolation", "other tenants' pods cannot connect"},
		{spec.IngressOptions.AllowedHostnames == nil && policy.AllowedHosts == nil, "allowedHosts", "no Ingress or route may claim a host"},
		{spec.ServiceOptions.AllowedServices == nil, "allowedServiceTypes", "NodePort Services are refused"},
		{spec.ServiceOptions.ExternalIPs == nil, "allowedExternalIPs", "Services with externalIPs are refused"},
		{true, "tolerations", "pods may not bring their own tolerations"},
	} {
		t.reportIf(rule.applies, Stricter, "", "by default "+rule.message+"; see spec.policy."+rule.field)
	}
	t.reportIf(spec.ForceTenantPrefix == nil, Stricter, "", "by default new workspaces need the tenant's prefix; see spec.allowAnyWorkspaceName")
}

// keep adds an object to those that each workspace holds.
func (t *translation) keep(obj runtime.Object, kind schema.GroupVersionKind, name string) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	delete(content, "status")
	manifest := unstructured.Unstructured{Object: content}
	manifest.SetGroupVersionKind(kind)
	manifest.SetName(name)
	raw, marshalErr := json.Marshal(manifest.Object)
	t.errs = append(t.errs, err, marshalErr)
	t.to.Resources = append(t.to.Resources, runtime.RawExtension{Raw: raw})
}

// configuration reports the cluster-wide settings. Only some of them restrict tenants.
func (r *Result) configuration(obj Object) error {
	var configuration struct {
		Spec struct {
			ProtectedNamespaceRegex string `json:"protectedNamespaceRegex"`
			NodeMetadata            struct {
				ForbiddenLabels      deniedList `json:"forbiddenLabels"`
				ForbiddenAnnotations deniedList `json:"forbiddenAnnotations"`
			} `json:"nodeMetadata"`
		} `json:"spec"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(obj.JSON, &configuration); err != nil {
		return fmt.Errorf("%s: %w", obj.Source, err)
	}
	spec := &configuration.Spec
	guardsNodes := spec.NodeMetadata.ForbiddenLabels.set() || spec.NodeMetadata.ForbiddenAnnotations.set()
	if spec.ProtectedNamespaceRegex != "" {
		r.skip(Looser, obj, "has a protectedNamespaceRegex, but Tenantry limits names only by the tenant's prefix")
	}
	if guardsNodes {
		r.skip(Looser, obj, "has nodeMetadata, but Tenantry does not guard nodes; give no tenant the right to change them")
	}
	if spec.ProtectedNamespaceRegex == "" && !guardsNodes {
		r.skip(Note, obj, "is not imported; bind Capsule's administrators to the ClusterRole tenantry:platform-admin")
	}
	return nil
}
