{{- /* These objects exist only during `helm uninstall`, once the server has lost its rights. */}}
{{- define "tenantry.uninstallMetadata" -}}
name: tenantry-uninstall
labels:
  {{- include "tenantry.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- if .Values.uninstallJob -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenantry.uninstallMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tenantry.uninstallMetadata" . | nindent 2 }}
rules:
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1alpha1.tenancy.tenantry.dev]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [list, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tenantry.uninstallMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenantry-uninstall}
subjects:
- kind: ServiceAccount
  name: tenantry-uninstall
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenantry.uninstallMetadata" . | nindent 2 }}
spec:
  activeDeadlineSeconds: 120
  template:
    metadata:
      labels:
        {{- include "tenantry.labels" . | nindent 8 }}
        app.kubernetes.io/component: uninstall
    spec:
      serviceAccountName: tenantry-uninstall
      restartPolicy: OnFailure
      {{- include "tenantry.podSettings" . | nindent 6 }}
      containers:
      - name: uninstall
        {{- include "tenantry.containerSettings" . | nindent 8 }}
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        args: [uninstall]
{{- end }}
