package v1alpha1

// TenantQuota is a total over all of a tenant's workspaces.
type TenantQuota struct {
	// name is a DNS label.
	// +required
	Name string `json:"name"`

	// hard is the total of each resource, named as in a ResourceQuota.
	// +required
	Hard Amounts `json:"hard"`

	// scopes narrow what is counted, as in a ResourceQuota.
	// +optional
	// +listType=atomic
	Scopes []QuotaScope `json:"scopes,omitempty"`

	// scopeSelector narrows what is counted, as in a ResourceQuota.
	// +optional
	ScopeSelector *ScopeSelector `json:"scopeSelector,omitempty"`
}

// QuotaScope narrows what a quota counts.
// +enum
type QuotaScope string

const (
	// ScopeTerminating counts pods that have an activeDeadlineSeconds.
	ScopeTerminating QuotaScope = "Terminating"
	// ScopeNotTerminating counts pods that have no activeDeadlineSeconds.
	ScopeNotTerminating QuotaScope = "NotTerminating"
	// ScopeBestEffort counts pods that set no requests or limits.
	ScopeBestEffort QuotaScope = "BestEffort"
	// ScopeNotBestEffort counts pods that set requests or limits.
	ScopeNotBestEffort QuotaScope = "NotBestEffort"
	// ScopePriorityClass counts pods by their priority class.
	ScopePriorityClass QuotaScope = "PriorityClass"
	// ScopeCrossNamespacePodAffinity counts pods whose affinity terms reach other namespaces.
	ScopeCrossNamespacePodAffinity QuotaScope = "CrossNamespacePodAffinity"
	// ScopeVolumeAttributesClass counts claims by their volume attributes class.
	ScopeVolumeAttributesClass QuotaScope = "VolumeAttributesClass"
)

// ScopeOperator relates a scope to values.
// +enum
type ScopeOperator string

const (
	// ScopeIn matches one of the values.
	ScopeIn ScopeOperator = "In"
	// ScopeNotIn matches none of the values.
	ScopeNotIn ScopeOperator = "NotIn"
	// ScopeExists matches whatever is in the scope.
	ScopeExists ScopeOperator = "Exists"
	// ScopeDoesNotExist matches whatever names no class.
	ScopeDoesNotExist ScopeOperator = "DoesNotExist"
)

// ScopeSelector selects what a quota counts.
type ScopeSelector struct {
	// matchExpressions must all hold.
	// +optional
	// +listType=atomic
	MatchExpressions []ScopeRequirement `json:"matchExpressions,omitempty"`
}

// ScopeRequirement is one condition on a scope.
type ScopeRequirement struct {
	// scopeName is the scope.
	// +required
	ScopeName QuotaScope `json:"scopeName"`

	// operator is In, NotIn, Exists or DoesNotExist.
	// +required
	Operator ScopeOperator `json:"operator"`

	// values are for In and NotIn.
	// +optional
	// +listType=atomic
	Values []string `json:"values,omitempty"`
}

// WorkspaceQuota is a workspace's part in one of its tenant's quotas.
type WorkspaceQuota struct {
	// name is the name of one of the tenant's quotas.
	// +required
	Name string `json:"name"`

	// hard caps what the workspace may use. The default is the tenant's total.
	// +optional
	Hard Amounts `json:"hard,omitempty"`

	// reserved is kept for the workspace and never lent to another. A reservation that does not fit is refused.
	// +optional
	Reserved Amounts `json:"reserved,omitempty"`
}

// QuotaStatus is the use of one quota.
type QuotaStatus struct {
	// name is the name of one of the tenant's quotas.
	// +required
	Name string `json:"name"`

	// hard is the limit of each resource.
	// +optional
	Hard Amounts `json:"hard,omitempty"`

	// used is how much of each resource is in use.
	// +optional
	Used Amounts `json:"used,omitempty"`
}
