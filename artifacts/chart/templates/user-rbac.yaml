# The gate lets requests through kube-apiserver to Tenantry, which decides by
# membership. It grants nothing by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:gate
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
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
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenantry:gate"}
subjects:
{{ toYaml .Values.gate.subjects }}
---
# The wildcard covers tenants/all and workspaces/all, which reach past membership.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:platform-admin
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: ["*"]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:platform-viewer
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: ["*"]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:metrics-reader
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
