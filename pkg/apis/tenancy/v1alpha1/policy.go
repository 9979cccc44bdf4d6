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

	// nodeSelector is added to each pod, and a pod without it is refused.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// tolerations are added to pods, and are the only ones that pods may bring beyond Kubernetes' own.
	// +optional
	// +listType=atomic
	Tolerations []Toleration `json:"tolerations,omitempty"`

	// allowedRegistries lists the registries, or paths in them, that images may come from. The default is any.
	// +optional
	// +listType=set
	AllowedRegistries *[]string `json:"allowedRegistries,omitempty"`

	// imagePullPolicy is the one that every container must have. The default is any.
	// +optional
	ImagePullPolicy PullPolicy `json:"imagePullPolicy,omitempty"`

	// allowedServiceTypes lists the types that Services may have. The default is all but NodePort.
	// +optional
	// +listType=set
	AllowedServiceTypes *[]ServiceType `json:"allowedServiceTypes,omitempty"`

	// allowedExternalIPs lists the CIDRs that a Service's externalIPs may come from. The default is none.
	// +optional
	// +listType=set
	AllowedExternalIPs []string `json:"allowedExternalIPs,omitempty"`

	// allowedHosts lists the hosts that Ingresses and Gateway API routes may claim, such as "*.acme.example.com".
	// "*" is any host. The default is none.
	// +optional
	// +listType=set
	AllowedHosts []string `json:"allowedHosts,omitempty"`

	// storageClasses limits the StorageClasses that may be used, and sets a default.
	// +optional
	StorageClasses *Classes `json:"storageClasses,omitempty"`

	// ingressClasses limits the IngressClasses that may be used, and sets a default.
	// +optional
	IngressClasses *Classes `json:"ingressClasses,omitempty"`

	// priorityClasses limits the PriorityClasses that may be used, and sets a default.
	// +optional
	PriorityClasses *Classes `json:"priorityClasses,omitempty"`

	// runtimeClasses limits the RuntimeClasses that may be used, and sets a default.
	// +optional
	RuntimeClasses *Classes `json:"runtimeClasses,omitempty"`
}

// Classes limits one kind of class.
type Classes struct {
	// allowed lists the classes that may be used. The default is any.
	// +optional
	// +listType=set
	Allowed *[]string `json:"allowed,omitempty"`

	// default is filled in where an object names no class.
	// +optional
	Default string `json:"default,omitempty"`
}

// Toleration is a toleration as in a pod.
type Toleration struct {
	// key is the taint key that is tolerated. Empty, with the operator Exists, means all.
	// +optional
	Key string `json:"key,omitempty"`

	// operator is Equal, the default, or Exists.
	// +optional
	Operator TolerationOperator `json:"operator,omitempty"`

	// value is the taint value that is tolerated.
	// +optional
	Value string `json:"value,omitempty"`

	// effect is the taint effect that is tolerated. Empty means all.
	// +optional
	Effect TaintEffect `json:"effect,omitempty"`

	// tolerationSeconds is how long a NoExecute taint is tolerated. The default is for ever.
	// +optional
	TolerationSeconds *int64 `json:"tolerationSeconds,omitempty"`
}
