package capsule

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// The types in this file hold every field of a v1beta2 Tenant as of Capsule 0.14. Decoding is strict, so a field
// that is not here is reported as unknown, and one that is here must be translated or reported by name.

// opaque is a field that has no translation, whatever it holds.
type opaque struct{ set bool }

// UnmarshalJSON notes whether the field says anything.
func (o *opaque) UnmarshalJSON(data []byte) error {
	var value any
	err := json.Unmarshal(data, &value)
	o.set = !blank(value)
	return err
}

func blank(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, entry := range value {
			if !blank(entry) {
				return false
			}
		}
		return true
	case []any:
		return len(value) == 0
	default:
		return value == nil
	}
}

type tenant struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            tenantSpec        `json:"spec"`
	Status          json.RawMessage   `json:"status"`
}

type tenantStatus struct {
	Namespaces []string `json:"namespaces"`
	Owners     []owner  `json:"owners"`
}

type tenantSpec struct {
	Owners                 []owner   `json:"owners"`
	AdditionalRoleBindings []binding `json:"additionalRoleBindings"`
	Permissions            struct {
		MatchOwners         opaque `json:"matchOwners"`
		AllowOwnerPromotion bool   `json:"allowOwnerPromotion"`
	} `json:"permissions"`
	Rules []rule `json:"rules"`

	NamespaceOptions  namespaceOptions `json:"namespaceOptions"`
	ForceTenantPrefix *bool            `json:"forceTenantPrefix"`
	Cordoned          bool             `json:"cordoned"`
	PreventDeletion   bool             `json:"preventDeletion"`
	Data              opaque           `json:"data"`

	ResourceQuotas struct {
		Scope string                     `json:"scope"`
		Items []corev1.ResourceQuotaSpec `json:"items"`
	} `json:"resourceQuotas"`
	LimitRanges struct {
		Items []corev1.LimitRangeSpec `json:"items"`
	} `json:"limitRanges"`
	NetworkPolicies struct {
		Items []networkingv1.NetworkPolicySpec `json:"items"`
	} `json:"networkPolicies"`

	NodeSelector        map[string]string   `json:"nodeSelector"`
	ContainerRegistries *allowedList        `json:"containerRegistries"`
	ImagePullPolicies   []corev1.PullPolicy `json:"imagePullPolicies"`
	StorageClasses      *classList          `json:"storageClasses"`
	PriorityClasses     *classList          `json:"priorityClasses"`
	RuntimeClasses      *classList          `json:"runtimeClasses"`
	DeviceClasses       *classList          `json:"deviceClasses"`
	IngressOptions      ingressOptions      `json:"ingressOptions"`
	ServiceOptions      serviceOptions      `json:"serviceOptions"`
	GatewayOptions      struct {
		AllowedClasses *classList `json:"allowedClasses"`
	} `json:"gatewayOptions"`
	PodOptions struct {
		AdditionalMetadata opaque `json:"additionalMetadata"`
	} `json:"podOptions"`
}

type owner struct {
	Kind          v1alpha1.SubjectKind `json:"kind"`
	Name          string               `json:"name"`
	ClusterRoles  *[]string            `json:"clusterRoles"`
	ProxySettings opaque               `json:"proxySettings"`
	bindingMetadata
}

type binding struct {
	ClusterRoleName string           `json:"clusterRoleName"`
	Subjects        []rbacv1.Subject `json:"subjects"`
	bindingMetadata
}

type bindingMetadata struct {
	Labels      opaque `json:"labels"`
	Annotations opaque `json:"annotations"`
}

type rule struct {
	NamespaceSelector opaque `json:"namespaceSelector"`
	// Audience narrows only Enforce.
	Audience opaque `json:"audience"`
	Enforce  opaque `json:"enforce"`
	Quota    []struct {
		Name                     string `json:"name"`
		corev1.ResourceQuotaSpec `json:",inline"`
	} `json:"quota"`
	Permissions struct {
		Bindings   []binding `json:"bindings"`
		Promotions opaque    `json:"promotions"`
	} `json:"permissions"`
}

type namespaceOptions struct {
	Quota                  *int32                     `json:"quota"`
	AdditionalMetadata     v1alpha1.NamespaceMetadata `json:"additionalMetadata"`
	AdditionalMetadataList []struct {
		NamespaceSelector          opaque `json:"namespaceSelector"`
		v1alpha1.NamespaceMetadata `json:",inline"`
	} `json:"additionalMetadataList"`
	RequiredMetadata     opaque     `json:"requiredMetadata"`
	ForbiddenLabels      deniedList `json:"forbiddenLabels"`
	ForbiddenAnnotations deniedList `json:"forbiddenAnnotations"`
	ManagedMetadataOnly  bool       `json:"managedMetadataOnly"`
}

type allowedList struct {
	Allowed      []string `json:"allowed"`
	AllowedRegex string   `json:"allowedRegex"`
}

type deniedList struct {
	Denied      []string `json:"denied"`
	DeniedRegex string   `json:"deniedRegex"`
}

func (d deniedList) set() bool { return len(d.Denied) > 0 || d.DeniedRegex != "" }

type classList struct {
	allowedList
	metav1.LabelSelector `json:",inline"`
	Default              string `json:"default"`
}

type ingressOptions struct {
	AllowedClasses         *classList   `json:"allowedClasses"`
	AllowedHostnames       *allowedList `json:"allowedHostnames"`
	AllowWildcardHostnames bool         `json:"allowWildcardHostnames"`
	HostnameCollisionScope string       `json:"hostnameCollisionScope"`
}

type serviceOptions struct {
	AllowedServices *struct {
		NodePort     *bool `json:"nodePort"`
		ExternalName *bool `json:"externalName"`
		LoadBalancer *bool `json:"loadBalancer"`
	} `json:"allowedServices"`
	ExternalIPs *struct {
		Allowed []string `json:"allowed"`
	} `json:"externalIPs"`
	AdditionalMetadata   opaque     `json:"additionalMetadata"`
	ForbiddenLabels      deniedList `json:"forbiddenLabels"`
	ForbiddenAnnotations deniedList `json:"forbiddenAnnotations"`
}
