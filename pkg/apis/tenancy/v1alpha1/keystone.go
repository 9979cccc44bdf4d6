package v1alpha1

// ConditionKeystoneReady is on a Tenant that uses Keystone: its project and users are as the spec says.
const ConditionKeystoneReady = "KeystoneReady"

// Keystone ties a tenant to an OpenStack project.
type Keystone struct {
	// domain is the name of the Keystone domain in which the project and the users are created.
	// It cannot change while status.keystone is set.
	// +optional
	// +default="Default"
	Domain string `json:"domain,omitempty"`

	// projectID attaches to an existing project, which is never changed or deleted.
	// If it is empty, a project named like the tenant is created, and deleted with the tenant.
	// +optional
	ProjectID string `json:"projectID,omitempty"`

	// users are created in Keystone, with a role on the project and in the tenant. There may be at most 100.
	// One that leaves the list is deleted. A name that is taken in Keystone gets no role.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Users []KeystoneUser `json:"users,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}

// KeystoneUser is a user that Tenantry creates in Keystone.
type KeystoneUser struct {
	// name is the name in Keystone, at most 255 bytes.
	// +required
	Name string `json:"name"`

	// passwordSecretRef holds the password. A line break at its end is ignored. Changing the Secret changes the password.
	// +required
	PasswordSecretRef SecretKeyReference `json:"passwordSecretRef"`

	// role is the user's role in the tenant, as for a member.
	// +required
	Role Role `json:"role"`
}

// KeystoneStatus records what a tenant has in Keystone.
type KeystoneStatus struct {
	// domain is the value of spec.keystone.domain that domainID was found by.
	// +optional
	Domain string `json:"domain,omitempty"`

	// domainID is the ID of the domain.
	// +optional
	DomainID string `json:"domainID,omitempty"`

	// projectID is the ID of the project on which the users have their role.
	// +optional
	ProjectID string `json:"projectID,omitempty"`

	// createdProjectID is the ID of the project that Tenantry created. It is kept until the tenant is deleted.
	// +optional
	CreatedProjectID string `json:"createdProjectID,omitempty"`

	// users are the users that Tenantry created or is creating.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Users []KeystoneUserStatus `json:"users,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}

// KeystoneUserStatus records one user.
type KeystoneUserStatus struct {
	// name is the name in Keystone.
	// +required
	Name string `json:"name"`

	// id is the ID in Keystone. It is empty while the user is being created.
	// +optional
	ID string `json:"id,omitempty"`

	// username is the user's name in the cluster.
	// +optional
	Username string `json:"username,omitempty"`
}

// User returns the record of a user, or an empty one. The status may be nil.
func (in *KeystoneStatus) User(name string) KeystoneUserStatus {
	if in != nil {
		for _, user := range in.Users {
			if user.Name == name {
				return user
			}
		}
	}
	return KeystoneUserStatus{}
}

// KeystoneUsers returns the users in the tenant's spec.
func (in *Tenant) KeystoneUsers() []KeystoneUser {
	if in.Spec.Keystone == nil {
		return nil
	}
	return in.Spec.Keystone.Users
}

// KeystoneMembers returns the roles of the users that Tenantry created in Keystone.
// A name in the spec alone gives nothing, since it may be someone else's.
func (in *Tenant) KeystoneMembers() []Member {
	var members []Member
	for _, user := range in.KeystoneUsers() {
		if created := in.Status.Keystone.User(user.Name); created.ID != "" {
			members = append(members, Member{Kind: UserKind, Name: created.Username, Role: user.Role})
		}
	}
	return members
}
