package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
)

// TenantQuota is a total over all of a tenant's workspaces.
type TenantQuota struct {
	// name is a DNS label.
	// +required
	Name string `json:"name"`

	// hard is the total of each resource, named as in a ResourceQuota.
	// +required
	Hard corev1.ResourceList `json:"hard"`

	// scopes narrow what is counted, as in a ResourceQuota.
	// +optional
	// +listType=atomic
	Scopes []corev1.ResourceQuotaScope `json:"scopes,omitempty"`

	// scopeSelector narrows what is counted, as in a ResourceQuota.
	// +optional
	ScopeSelector *ScopeSelector `json:"scopeSelector,omitempty"`
}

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
	ScopeName corev1.ResourceQuotaScope `json:"scopeName"`

	// operator is In, NotIn, Exists or DoesNotExist.
	// +required
	Operator corev1.ScopeSelectorOperator `json:"operator"`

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

	// hard caps what the workspace may use.
	// +optional
	Hard corev1.ResourceList `json:"hard,omitempty"`

	// reserved is kept for the workspace and never lent to another.
	// +optional
	Reserved corev1.ResourceList `json:"reserved,omitempty"`
}

// QuotaStatus is the use of one quota.
type QuotaStatus struct {
	// name is the name of one of the tenant's quotas.
	// +required
	Name string `json:"name"`

	// hard is the limit of each resource.
	// +optional
	Hard corev1.ResourceList `json:"hard,omitempty"`

	// used is how much of each resource is in use.
	// +optional
	Used corev1.ResourceList `json:"used,omitempty"`
}
