{{/* The server's command line, as a YAML list. */}}
{{- define "tenantry.args" -}}
- --namespace={{ .Release.Namespace }}
- --secure-port={{ .Values.ports.api }}
- --webhook-port={{ include "tenantry.relayedPort" . }}
- --webhook-service-port={{ .Values.ports.webhook }}
- --logging-format={{ .Values.logging.format }}
- --v={{ .Values.logging.verbosity }}
- --profiling=false
- {{ print "--etcd-prefix=" .Values.etcd.prefix | quote }}
{{- with .Values.etcd.servers }}
- {{ print "--etcd-servers=" (join "," .) | quote }}
- --etcd-cafile=/etc/tenantry/etcd/ca.crt
- --etcd-certfile=/etc/tenantry/etcd/tls.crt
- --etcd-keyfile=/etc/tenantry/etcd/tls.key
{{- else }}
- --data-dir=/var/lib/tenantry
{{- end }}
{{- if .Values.tls.existingSecret }}
- --tls-ca-file=/etc/tenantry/tls/ca.crt
- --tls-cert-file=/etc/tenantry/tls/tls.crt
- --tls-private-key-file=/etc/tenantry/tls/tls.key
{{- end }}
{{- if .Values.audit.rules }}
- --audit-policy-file=/etc/tenantry/audit/policy.yaml
- --audit-log-path=-
{{- end }}
{{- with .Values.signIn.aws }}
{{- if .clusterID }}
- {{ print "--aws-cluster-id=" .clusterID | quote }}
- {{ print "--aws-sts-endpoint=" .stsEndpoint | quote }}
- {{ print "--aws-allowed-system-users=" (join "," .allowedSystemUsers) | quote }}
- {{ print "--aws-allowed-system-groups=" (join "," .allowedSystemGroups) | quote }}
{{- if .caConfigMap }}
- --aws-sts-ca-file=/etc/tenantry/aws/ca.crt
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.signIn.keystone }}
{{- if .url }}
- {{ print "--keystone-url=" .url | quote }}
- {{ print "--keystone-credentials-secret=" .credentialsSecret | quote }}
- {{ print "--keystone-project-role=" .projectRole | quote }}
{{- if .caConfigMap }}
- --keystone-ca-file=/etc/tenantry/keystone/ca.crt
{{- end }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
