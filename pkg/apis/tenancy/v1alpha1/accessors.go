package v1alpha1

import (
	"maps"
	"slices"
)

// AllMembers returns spec.members and the tenant's Keystone users. The result must not be modified.
func (in *Tenant) AllMembers() []Member {
	if users := in.KeystoneMembers(); len(users) > 0 {
		return slices.Concat(in.Spec.Members, users)
	}
	return in.Spec.Members
}

// RequiredTemplates returns the names of the templates that apply to each of the tenant's workspaces.
func (in *Tenant) RequiredTemplates() []string {
	if in.Spec.Templates == nil {
		return nil
	}
	return in.Spec.Templates.Required
}

// UsableTemplates returns the names of the templates that the tenant requires or allows.
func (in *Tenant) UsableTemplates() []string {
	if in.Spec.Templates == nil {
		return nil
	}
	return slices.Concat(in.Spec.Templates.Required, in.Spec.Templates.Allowed)
}

// ChosenTemplates returns the names of the templates that the workspace chooses.
func (in *Workspace) ChosenTemplates() []string {
	var names []string
	for _, reference := range in.Spec.Templates {
		names = append(names, reference.Name)
	}
	return names
}

// Keys returns the keys of the labels and then those of the annotations, each in order.
func (in *NamespaceMetadata) Keys() []string {
	if in == nil {
		return nil
	}
	return slices.Concat(slices.Sorted(maps.Keys(in.Labels)), slices.Sorted(maps.Keys(in.Annotations)))
}
