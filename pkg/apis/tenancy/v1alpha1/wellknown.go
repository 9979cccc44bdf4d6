package v1alpha1

// Labels on objects in the cluster.
const (
	// TenantLabel names the tenant of a namespace or of an object that Tenantry keeps in it.
	TenantLabel = GroupName + "/tenant"
	// WorkspaceLabel names the workspace, and marks a namespace or object as managed by Tenantry.
	WorkspaceLabel = GroupName + "/workspace"
	// SharedLabel, set to "true" on a Secret in the server's namespace, lets it be copied into workspaces.
	SharedLabel = GroupName + "/shared"
)

// Annotations on objects in the cluster.
const (
	// WorkspaceUIDAnnotation is the claim that ties a namespace to one Workspace.
	WorkspaceUIDAnnotation = GroupName + "/workspace-uid"
	// ExpiresAnnotation mirrors a Workspace's expiry on its namespace.
	ExpiresAnnotation = GroupName + "/expires"
	// KindsAnnotation lists the kinds that Tenantry keeps in a namespace, so that it can prune them after a restart.
	KindsAnnotation = GroupName + "/kinds"
	// DigestAnnotation identifies the content that Tenantry last wrote to an object.
	DigestAnnotation = GroupName + "/digest"
	// GenerationsAnnotation records the generations that an object's content came from.
	GenerationsAnnotation = GroupName + "/generations"
)

// Finalizers.
const (
	// NamespaceFinalizer keeps a Workspace until its namespace is gone or released.
	NamespaceFinalizer = GroupName + "/namespace"
	// WorkspacesFinalizer keeps a Tenant until its last terminating workspace is gone.
	WorkspacesFinalizer = GroupName + "/workspaces"
	// AccessFinalizer keeps a RoleBinding in a terminating namespace, so that members can clear what blocks it.
	AccessFinalizer = GroupName + "/access"
)

// Condition types.
const (
	// ConditionReady is on every kind: the object's spec is in force.
	ConditionReady = "Ready"
	// ConditionExpiring is on a Workspace whose expiry is near or past.
	ConditionExpiring = "Expiring"
	// ConditionManagerRevoked is on a Workspace whose manager's identity was deleted.
	ConditionManagerRevoked = "ManagerRevoked"
	// ConditionNamespaceRecreated is on a Workspace whose namespace was removed behind Tenantry's back.
	ConditionNamespaceRecreated = "NamespaceRecreated"
)
