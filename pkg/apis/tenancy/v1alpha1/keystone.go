package v1alpha1

// Keystone ties a tenant to an OpenStack project.
type Keystone struct {
	// domain is the name of the Keystone domain.
	// +optional
	// +default="Default"
	Domain string `json:"domain,omitempty"`

	// projectID attaches to an existing project. If it is empty, a project named like the tenant is created.
	// +optional
	ProjectID string `json:"projectID,omitempty"`

	// users are created in Keystone, with a role on the project and in the tenant.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Users []KeystoneUser `json:"users,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}

// KeystoneUser is a user that Tenantry creates in Keystone.
type KeystoneUser struct {
	// name is the name in Keystone.
	// +required
	Name string `json:"name"`

	// passwordSecretRef holds the password.
	// +required
	PasswordSecretRef SecretKeyReference `json:"passwordSecretRef"`

	// role is the user's role in the tenant.
	// +required
	Role Role `json:"role"`
}

// KeystoneStatus is the state of a tenant's project.
type KeystoneStatus struct {
	// projectID is the ID of the project.
	// +optional
	ProjectID string `json:"projectID,omitempty"`
}

// KeystoneMembers returns the roles of the users that Tenantry created in Keystone.
func (in *Tenant) KeystoneMembers() []Member { return nil }
