{{- define "tenantry.labels" -}}
app.kubernetes.io/name: tenantry
{{- end }}

{{- define "tenantry.selector" -}}
{{ include "tenantry.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "tenantry.subject" -}}
{kind: ServiceAccount, name: tenantry, namespace: {{ .Release.Namespace | quote -}} }
{{- end }}

{{/* What the server's pod and the uninstall Job's have in common. */}}
{{- define "tenantry.podSettings" -}}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end }}
{{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tenantry.containerSettings" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: {{ printf "%s@%s" .repository .digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The relay has ports.webhook, so the server listens on a port that is left. */}}
{{- define "tenantry.relayedPort" -}}
{{ without (list 9444 9445 9446) (int .Values.ports.api) (int .Values.ports.webhook) | first }}
{{- end }}
