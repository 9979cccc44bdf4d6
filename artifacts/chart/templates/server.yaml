{{- $embedded := empty .Values.etcd.servers }}
{{- $replicated := gt (int .Values.replicas) 1 }}
{{- if and $embedded $replicated }}
{{- fail (printf "replicas is %d, but the embedded etcd serves one process; set etcd.servers, or replicas=1" (int .Values.replicas)) }}
{{- end }}
{{- if ne $embedded (empty .Values.etcd.tlsSecret) }}
{{- fail "etcd.servers and etcd.tlsSecret must be set together" }}
{{- end }}
{{- if eq (int .Values.ports.api) (int .Values.ports.webhook) }}
{{- fail "ports.api and ports.webhook must differ" }}
{{- end }}
{{- range .Values.extraArgs }}
{{- if and (regexMatch "^--(bind-address|webhook-port)(=|$)" .) (not (has . (list "--bind-address=::" "--bind-address=0.0.0.0"))) }}
{{- fail (printf "extraArgs cannot hold %q: the relay must find the server on loopback. Set ports.webhook to change that port" .) }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $embedded }}
metadata:
  name: tenantry
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "tenantry.selector" . | nindent 6 }}
  {{- if $embedded }}
  serviceName: tenantry
  # With the default policy, a pod that never got ready would block the update that fixes it.
  podManagementPolicy: Parallel
  {{- if not .Values.persistence.existingClaim }}
  # The claim is not one of the installed objects, so no uninstall deletes it.
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .Values.persistence.storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests:
          storage: {{ quote .Values.persistence.size }}
  {{- end }}
  {{- else }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "tenantry.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := merge (dict "kubectl.kubernetes.io/default-container" "tenantry") .Values.podAnnotations }}
      {{- with .Values.audit.rules }}
      {{- /* The policy is read only at start. */}}
      {{- $_ := set $annotations "tenancy.tenantry.dev/audit-policy" (toJson . | sha256sum) }}
      {{- end }}
      annotations:
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: tenantry
      {{- include "tenantry.podSettings" . | nindent 6 }}
      {{- if $replicated }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "tenantry.selector" $ | nindent 12 }}
      {{- end }}
      {{- end }}
      # A sidecar starts before the server and ends after it. This one turns webhook calls away while the server is hung.
      initContainers:
      - name: relay
        restartPolicy: Always
        {{- include "tenantry.containerSettings" . | nindent 8 }}
        resources:
          {{- toYaml (.Values.relayResources | default (dict "requests" (dict "cpu" "50m" "memory" "16Mi"))) | nindent 10 }}
        command: [tenantry-relay]
        args:
        - --listen=:{{ .Values.ports.webhook }}
        - --server=127.0.0.1:{{ include "tenantry.relayedPort" . }}
        - --logging-format={{ .Values.logging.format }}
      containers:
      - name: tenantry
        {{- include "tenantry.containerSettings" . | nindent 8 }}
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        args:
        {{- include "tenantry.args" . | nindent 8 }}
        {{- with .Values.extraEnv }}
        env:
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: api, containerPort: {{ .Values.ports.api }}, protocol: TCP}
        # The relay listens here. Before Kubernetes 1.33, a Service cannot name a port of a sidecar.
        - {name: webhook, containerPort: {{ .Values.ports.webhook }}, protocol: TCP}
        # No probe depends on etcd: an unready server holds up namespace deletion in the whole cluster.
        startupProbe:
          httpGet: {path: /livez, port: api, scheme: HTTPS}
          periodSeconds: 1
          failureThreshold: 300
        readinessProbe:
          httpGet: {path: /readyz, port: api, scheme: HTTPS}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /livez, port: api, scheme: HTTPS}
          timeoutSeconds: 5
          failureThreshold: 6
        {{- if not $embedded }}
        # Keeps serving until kube-apiserver has moved on to the other pods.
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        {{- end }}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $embedded }}
        - {name: data, mountPath: /var/lib/tenantry}
        {{- else }}
        - {name: etcd, mountPath: /etc/tenantry/etcd, readOnly: true}
        {{- end }}
        {{- if .Values.tls.existingSecret }}
        - {name: tls, mountPath: /etc/tenantry/tls, readOnly: true}
        {{- end }}
        {{- if .Values.audit.rules }}
        - {name: audit, mountPath: /etc/tenantry/audit, readOnly: true}
        {{- end }}
        {{- range $provider, $settings := .Values.signIn }}
        {{- if $settings.caConfigMap }}
        - {name: {{ $provider }}, mountPath: /etc/tenantry/{{ $provider }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
      - {name: tmp, emptyDir: {}}
      {{- if not $embedded }}
      - name: etcd
        secret:
          secretName: {{ quote .Values.etcd.tlsSecret }}
      {{- else if .Values.persistence.existingClaim }}
      - name: data
        persistentVolumeClaim:
          claimName: {{ quote .Values.persistence.existingClaim }}
      {{- end }}
      {{- with .Values.tls.existingSecret }}
      - name: tls
        secret:
          secretName: {{ quote . }}
      {{- end }}
      {{- if .Values.audit.rules }}
      - {name: audit, configMap: {name: tenantry-audit}}
      {{- end }}
      {{- range $provider, $settings := .Values.signIn }}
      {{- with $settings.caConfigMap }}
      - name: {{ $provider }}
        configMap:
          name: {{ quote . }}
      {{- end }}
      {{- end }}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- if $replicated }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenantry
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenantry.selector" . | nindent 6 }}
{{- end }}
