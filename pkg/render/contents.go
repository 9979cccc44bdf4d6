package render

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/parameters"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

var (
	roleKind   = rbacv1.SchemeGroupVersion.WithKind("Role")
	secretKind = corev1.SchemeGroupVersion.WithKind("Secret")
)

// addContents adds the tenant's contents, then each template's, and returns the roles that the templates define.
// Of two definitions of one object or key the first counts, so a template that a workspace chose overrides nothing.
func addContents(in Input, plan *Plan) sets.Set[v1alpha1.Role] {
	builtIn := parameters.BuiltIn(in.Tenant.Name, in.Workspace.Name)
	metadata := []*v1alpha1.NamespaceMetadata{allowedMetadata(in), builtIn.Metadata(in.Tenant.Spec.NamespaceMetadata)}
	addSource(in, plan, fmt.Sprintf("tenant %q", in.Tenant.Name), &in.Tenant.Spec.Contents, builtIn)

	roles := sets.New[v1alpha1.Role]()
	for _, reference := range templatesInUse(in, plan) {
		source := fmt.Sprintf("template %q", reference.Name)
		template := in.Template(reference.Name)
		if template == nil {
			plan.giveUp(status.Problemf("TemplateNotFound", "%s does not exist yet", source))
			continue
		}
		plan.Stamp.add(template, nil)
		for _, role := range template.Spec.Roles {
			roles.Insert(role.Name)
			plan.Add(source, RoleManifest(role))
		}
		values, errs := builtIn.With(field.NewPath("parameters"), template.Spec.Parameters, reference.Parameters)
		if len(errs) > 0 {
			plan.giveUp(status.Problemf("InvalidParameters", "%s: %v", source, errs.ToAggregate()))
			continue
		}
		metadata = append(metadata, values.Metadata(template.Spec.NamespaceMetadata))
		addSource(in, plan, source, &template.Spec.Contents, values)
	}

	for _, entry := range slices.Backward(metadata) {
		if entry != nil {
			maps.Copy(plan.Labels, entry.Labels)
			maps.Copy(plan.Annotations, entry.Annotations)
		}
	}
	return roles
}

// RoleManifest returns the Role for a template's role.
func RoleManifest(role v1alpha1.TemplateRole) *unstructured.Unstructured {
	return Manifest(roleKind, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: string(role.Name)}, Rules: role.Rules})
}

func (p *Plan) giveUp(problem error) {
	p.Partial = true
	p.Problems = append(p.Problems, problem)
}

// templatesInUse returns the required templates and then the chosen ones. A workspace that also chooses a required
// one sets its parameters only if the tenant allows it as well: they may be limits.
func templatesInUse(in Input, plan *Plan) []v1alpha1.TemplateReference {
	var references []v1alpha1.TemplateReference
	required := in.Tenant.RequiredTemplates()
	for _, name := range required {
		references = append(references, v1alpha1.TemplateReference{Name: name})
	}
	for _, chosen := range in.Workspace.Spec.Templates {
		allowed := in.Tenant.Spec.Templates != nil && slices.Contains(in.Tenant.Spec.Templates.Allowed, chosen.Name)
		switch i := slices.Index(required, chosen.Name); {
		case allowed && i >= 0:
			references[i] = chosen
		case allowed:
			references = append(references, chosen)
		case i < 0:
			plan.Problems = append(plan.Problems, status.Problemf("TemplateNotAllowed",
				"tenant %q does not allow template %q; remove it from spec.templates", in.Tenant.Name, chosen.Name))
		}
	}
	return references
}

// allowedMetadata drops the keys that the tenant has stopped allowing since the workspace set them.
func allowedMetadata(in Input) *v1alpha1.NamespaceMetadata {
	metadata := in.Workspace.Spec.NamespaceMetadata.DeepCopy()
	for _, key := range metadata.Keys() {
		if !slices.Contains(in.Tenant.Spec.Policy.AllowedNamespaceMetadata, key) {
			delete(metadata.Labels, key)
			delete(metadata.Annotations, key)
		}
	}
	return metadata
}

func addSource(in Input, plan *Plan, source string, contents *v1alpha1.Contents, values parameters.Values) {
	for i, raw := range contents.Resources {
		manifest, err := values.Manifest(raw)
		if err != nil {
			plan.giveUp(status.Problemf("InvalidResource", "%s: resources[%d]: %v", source, i, err))
			continue
		}
		plan.Add(source, Tidy(manifest))
	}
	for _, name := range contents.Secrets {
		secret := in.Secret(name)
		switch {
		case secret == nil:
			plan.Problems = append(plan.Problems, status.Problemf("SecretNotShared",
				"%s names Secret %q, which is not in Tenantry's namespace with the label %s=true", source, name, v1alpha1.SharedLabel))
		case plan.Find(secretKind.GroupKind(), name) == nil:
			plan.Add(source, Manifest(secretKind, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: secret.Type, Data: secret.Data}))
		}
	}
}

// Tidy drops what a manifest that was exported from a cluster says about its former life.
func Tidy(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	delete(manifest.Object, "status")
	for _, name := range []string{"namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(manifest.Object, "metadata", name)
	}
	return manifest
}
