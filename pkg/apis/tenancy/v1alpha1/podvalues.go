package v1alpha1

// These mirror types of the core API, whose values the OpenAPI generator would not list.

// PullPolicy says when a node pulls an image.
// +enum
type PullPolicy string

const (
	// PullAlways pulls for each new container.
	PullAlways PullPolicy = "Always"
	// PullIfNotPresent pulls only what the node lacks.
	PullIfNotPresent PullPolicy = "IfNotPresent"
	// PullNever uses only what the node has.
	PullNever PullPolicy = "Never"
)

// ServiceType says how a Service is reached.
// +enum
type ServiceType string

const (
	// ServiceTypeClusterIP is reached from inside the cluster.
	ServiceTypeClusterIP ServiceType = "ClusterIP"
	// ServiceTypeNodePort opens a port on every node.
	ServiceTypeNodePort ServiceType = "NodePort"
	// ServiceTypeLoadBalancer gets an external load balancer.
	ServiceTypeLoadBalancer ServiceType = "LoadBalancer"
	// ServiceTypeExternalName is an alias in DNS.
	ServiceTypeExternalName ServiceType = "ExternalName"
)

// TolerationOperator relates a toleration to a taint's value.
// +enum
type TolerationOperator string

const (
	// TolerationOpEqual tolerates one value.
	TolerationOpEqual TolerationOperator = "Equal"
	// TolerationOpExists tolerates any value.
	TolerationOpExists TolerationOperator = "Exists"
)

// TaintEffect is what a taint does to pods that do not tolerate it.
// +enum
type TaintEffect string

const (
	// TaintEffectNoSchedule keeps new pods away.
	TaintEffectNoSchedule TaintEffect = "NoSchedule"
	// TaintEffectPreferNoSchedule keeps them away if there is room elsewhere.
	TaintEffectPreferNoSchedule TaintEffect = "PreferNoSchedule"
	// TaintEffectNoExecute also evicts running pods.
	TaintEffectNoExecute TaintEffect = "NoExecute"
)
