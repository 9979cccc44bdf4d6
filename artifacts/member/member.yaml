# What a member cluster needs so that Tenantry can place workspaces on it.
# Nothing of Tenantry runs there: it calls the cluster as this ServiceAccount.
apiVersion: v1
kind: Namespace
metadata:
  name: tenantry-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenantry
  namespace: tenantry-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:member
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, create, update, patch, delete]
# A new quota limits nothing until its status is written.
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [update, patch]
# A volume that outlives its claim is labelled with the workspace that used it.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [list, watch, patch]
# A new namespace must not inherit rights that were meant for an earlier one of its name.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterrolebindings]
  verbs: [list, watch]
# Tenantry hands out roles whose rights it does not hold itself.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  verbs: [bind]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [bind, escalate]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [get, list, watch, create, update, delete]
# A dry run of this kind shows that the policies are enforced. None is ever stored.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenantry:member
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenantry:member"}
subjects:
- {kind: ServiceAccount, name: tenantry, namespace: tenantry-system}
---
# The kinds that Tenantry may keep in workspaces here. To add one, create a
# ClusterRole with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:member:managed-kinds
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      tenancy.tenantry.dev/aggregate-to-server: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:member:managed-kinds:default
  labels:
    tenancy.tenantry.dev/aggregate-to-server: "true"
rules:
- apiGroups: [""]
  resources: [serviceaccounts, configmaps, secrets, limitranges, resourcequotas, persistentvolumeclaims]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenantry:member:managed-kinds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenantry:member:managed-kinds"}
subjects:
- {kind: ServiceAccount, name: tenantry, namespace: tenantry-system}
