{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tenantry
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "tenantry.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "tenantry.labels" . | nindent 6 }}
  endpoints:
  - port: api
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      serverName: tenantry.{{ .Release.Namespace }}.svc
      ca:
        secret:
          name: {{ .Values.tls.existingSecret | default "tenantry-tls" | quote }}
          key: ca.crt
{{- end }}
