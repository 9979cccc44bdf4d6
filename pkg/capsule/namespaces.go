package capsule

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

const (
	podSecurityLabel       = "pod-security.kubernetes.io/enforce"
	nodeSelectorAnnotation = "scheduler.alpha.kubernetes.io/node-selector"
)

var (
	tenantPlaceholder    = regexp.MustCompile(`\{\{\s*tenant\.name\s*\}\}`)
	namespacePlaceholder = regexp.MustCompile(`\{\{\s*namespace\s*\}\}`)
)

func (t *translation) namespaceMetadata() {
	const field = "spec.namespaceOptions"
	options := &t.from.Spec.NamespaceOptions
	const closed = "is not needed: workspaces set only the keys in spec.policy.allowedNamespaceMetadata, which is empty"
	t.reportIf(options.ForbiddenLabels.set(), Stricter, field+".forbiddenLabels", closed)
	t.reportIf(options.ForbiddenAnnotations.set(), Stricter, field+".forbiddenAnnotations", closed)
	t.reportIf(options.RequiredMetadata.set, Looser, field+".requiredMetadata", "is not enforced; give the keys values in spec.namespaceMetadata")
	t.reportIf(options.ManagedMetadataOnly, Note, field+".managedMetadataOnly", "turn it off in Capsule before you adopt, or Capsule will strip Tenantry's labels from the namespaces")

	merged := v1alpha1.NamespaceMetadata{Labels: map[string]string{}, Annotations: map[string]string{}}
	maps.Copy(merged.Labels, options.AdditionalMetadata.Labels)
	maps.Copy(merged.Annotations, options.AdditionalMetadata.Annotations)
	for i, entry := range options.AdditionalMetadataList {
		field := index(field+".additionalMetadataList", i)
		if entry.NamespaceSelector.set {
			t.report(Looser, field, "holds for only some namespaces, and is left out; put it in a WorkspaceTemplate")
			continue
		}
		t.substitute(field+".labels", merged.Labels, entry.Labels)
		t.substitute(field+".annotations", merged.Annotations, entry.Annotations)
	}
	t.movePolicyKeys(field, &merged)
	if len(merged.Keys()) > 0 {
		t.to.NamespaceMetadata = &merged
	}
}

// substitute adds entries. As in Capsule, the first value of a key wins.
func (t *translation) substitute(field string, into, entries map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		value := namespacePlaceholder.ReplaceAllLiteralString(tenantPlaceholder.ReplaceAllLiteralString(entries[name], "${tenant}"), "${workspace}")
		if strings.Contains(name+value, "{{") {
			t.report(Looser, key(field, name), "is left out: only {{ tenant.name }} and {{ namespace }} are translated, and only in values")
		} else if _, taken := into[name]; !taken {
			into[name] = value
		}
	}
}

// movePolicyKeys takes out the labels and annotations that Tenantry sets from spec.policy.
func (t *translation) movePolicyKeys(field string, metadata *v1alpha1.NamespaceMetadata) {
	policy := &t.to.Policy
	policy.PodSecurity = v1alpha1.PodSecurityLevel(metadata.Labels[podSecurityLabel])
	version := metadata.Labels[podSecurityLabel+"-version"]
	t.reportIf(version != "" && version != "latest", Note, key(field, podSecurityLabel+"-version"), "is left out: the latest version of the level is enforced")
	// Capsule too lets spec.nodeSelector win.
	if text := metadata.Annotations[nodeSelectorAnnotation]; text != "" && len(policy.NodeSelector) == 0 {
		selector, err := labels.ConvertSelectorToLabelsMap(text)
		if err != nil {
			t.fail(key(field, nodeSelectorAnnotation), err.Error())
		}
		policy.NodeSelector = selector
	}
	delete(metadata.Labels, podSecurityLabel)
	delete(metadata.Labels, podSecurityLabel+"-version")
	delete(metadata.Annotations, nodeSelectorAnnotation)
}

// ownedNamespaces goes by ownerReferences, as Capsule does. Anyone who could edit a namespace could have set the label.
func (t *translation) ownedNamespaces() []string {
	names := slices.Clone(t.status.Namespaces)
	for name, namespace := range t.namespaces {
		if slices.ContainsFunc(namespace.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "Tenant" && strings.HasPrefix(owner.APIVersion, Group+"/") && owner.Name == t.from.Metadata.Name
		}) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (t *translation) workspaces() {
	tenant := t.from.Metadata.Name
	var count int32
	for _, name := range t.ownedNamespaces() {
		field := key("status.namespaces", name)
		if other := t.claims[name]; other != "" {
			t.fail(field, fmt.Sprintf("also belongs to Tenant %q", other))
		}
		t.claims[name] = tenant
		workspace := &v1alpha1.Workspace{
			TypeMeta: typeMeta("Workspace"), ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: v1alpha1.WorkspaceSpec{Tenant: tenant, Adopt: true, DeletionPolicy: v1alpha1.DeletionRetain},
		}
		namespace := t.namespaces[name]
		if errs := validation.Workspace(workspace, nil, ""); len(errs) > 0 {
			t.report(Looser, field, "is left out: "+errs[0].ErrorBody())
		} else if namespace.DeletionTimestamp != nil {
			t.report(Note, field, "is being deleted, and is left out")
		} else {
			t.compareNamespace(field, namespace)
			t.result.Workspaces, count = append(t.result.Workspaces, workspace), count+1
		}
	}

	defaulted := &v1alpha1.Tenant{Spec: v1alpha1.TenantSpec{MaxWorkspaces: t.to.MaxWorkspaces}}
	v1alpha1.SetObjectDefaults_Tenant(defaulted)
	limit := ptr.Deref(defaulted.Spec.MaxWorkspaces, 0)
	if count > limit {
		t.reportIf(t.to.MaxWorkspaces != nil, Looser, "spec.namespaceOptions.quota", fmt.Sprintf("is raised to %d, so that every namespace can be adopted", count))
		t.to.MaxWorkspaces = &count
	}
	t.reportIf(t.from.Spec.NamespaceOptions.Quota == nil, Stricter, "", fmt.Sprintf("by default the tenant has at most %d workspaces; see spec.maxWorkspaces", max(count, limit)))
}

// compareNamespace reports the rules that a namespace has of its own, and that adoption would end.
func (t *translation) compareNamespace(field string, namespace Object) {
	own, level := v1alpha1.PodSecurityLevel(namespace.Labels[podSecurityLabel]), cmp.Or(t.to.Policy.PodSecurity, v1alpha1.PodSecurityBaseline)
	t.reportIf(StricterLevel(own, level), Looser, field, fmt.Sprintf("enforces the %s Pod Security level, and would get the tenant's, %s", own, level))
	selector, _ := labels.ConvertSelectorToLabelsMap(namespace.Annotations[nodeSelectorAnnotation])
	t.reportIf(!selector.AsSelector().Matches(labels.Set(t.to.Policy.NodeSelector)), Looser, field, fmt.Sprintf("has the node selector %s, which the tenant's does not include", selector))
	t.reportIf(namespace.Labels["projectcapsule.dev/cordoned"] == "true" && !t.from.Spec.Cordoned, Looser, field, "is cordoned, but Tenantry cordons only whole tenants")
}

// StricterLevel reports whether one Pod Security level refuses more than another.
func StricterLevel(level, than v1alpha1.PodSecurityLevel) bool {
	levels := []v1alpha1.PodSecurityLevel{v1alpha1.PodSecurityBaseline, v1alpha1.PodSecurityRestricted}
	return slices.Index(levels, level) > slices.Index(levels, than)
}
