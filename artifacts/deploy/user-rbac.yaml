# The gate lets requests through kube-apiserver to Tenantry, which decides by
# membership. It grants nothing by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:gate
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: [tenants]
  verbs: [get, list, watch, update, patch]
- apiGroups: [tenancy.tenantry.dev]
  resources: [workspaces]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenantry:gate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenantry:gate"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# The wildcard covers tenants/all and workspaces/all, which reach past membership.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:platform-admin
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: ["*"]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:platform-viewer
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: ["*"]
  verbs: [get, list, watch]
