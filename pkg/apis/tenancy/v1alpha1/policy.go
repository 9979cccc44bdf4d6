package v1alpha1

// PodSecurityLevel is a level of the Pod Security Standards.
// +enum
type PodSecurityLevel string

const (
	// PodSecurityRestricted also requires pods to follow hardening practice.
	PodSecurityRestricted PodSecurityLevel = "restricted"
	// PodSecurityBaseline refuses known ways to take over a node.
	PodSecurityBaseline PodSecurityLevel = "baseline"
	// PodSecurityPrivileged allows any pod.
	PodSecurityPrivileged PodSecurityLevel = "privileged"
)

// NetworkIsolation says who may connect to a workspace's pods.
// +enum
type NetworkIsolation string

const (
	// IsolateTenant admits the tenant's own namespaces and namespaces of no tenant.
	IsolateTenant NetworkIsolation = "Tenant"
	// IsolateWorkspace admits the workspace itself and namespaces of no tenant.
	IsolateWorkspace NetworkIsolation = "Workspace"
	// IsolateNone adds no NetworkPolicy.
	IsolateNone NetworkIsolation = "None"
)

// Policy holds a tenant's guardrails. An absent list means the default; an empty one allows nothing.
type Policy struct {
	// podSecurity is the Pod Security level that is enforced.
	// +optional
	// +default="baseline"
	PodSecurity PodSecurityLevel `json:"podSecurity,omitempty"`

	// networkIsolation limits traffic into the tenant's pods. Egress is left alone.
	// +optional
	// +default="Tenant"
	NetworkIsolation NetworkIsolation `json:"networkIsolation,omitempty"`

	// allowedNamespaceMetadata lists the label and annotation keys that a workspace may set on its namespace.
	// The default is none.
	// +optional
	// +listType=set
	AllowedNamespaceMetadata []string `json:"allowedNamespaceMetadata,omitempty"`
}
