{{- with .Values.audit.rules -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenantry-audit
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenantry.labels" $ | nindent 4 }}
data:
  policy.yaml: |
    apiVersion: audit.k8s.io/v1
    kind: Policy
    omitStages: [RequestReceived]
    rules:
    {{- toYaml . | nindent 4 }}
{{- end }}
