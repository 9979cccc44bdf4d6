apiVersion: v1
kind: Service
metadata:
  name: tenantry
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "tenantry.selector" . | nindent 4 }}
  ports:
  - {name: api, port: {{ .Values.ports.api }}, targetPort: api}
  - {name: webhook, port: {{ .Values.ports.webhook }}, targetPort: webhook}
---
# The server fills in spec.caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.tenancy.tenantry.dev
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
spec:
  group: tenancy.tenantry.dev
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: tenantry
    namespace: {{ .Release.Namespace | quote }}
    port: {{ .Values.ports.api }}
