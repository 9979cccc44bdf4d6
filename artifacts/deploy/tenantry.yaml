# Generated from artifacts/chart by hack/update-manifests.sh. Do not edit.
---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenantry
  namespace: "tenantry-system"
  labels:
    app.kubernetes.io/name: tenantry
---
# Source: tenantry/templates/server-rbac.yaml
# This role owns the server's webhooks and admission policies: when it is
# deleted, the garbage collector removes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:server
  labels:
    app.kubernetes.io/name: tenantry
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [get, update, patch]
# It labels a retained volume with its workspace, so that no other can bind it.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [list, watch, patch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterrolebindings]
  verbs: [list, watch]
# The server hands out roles whose rights it does not hold itself.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  verbs: [get, bind]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [bind, escalate]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [authentication.k8s.io]
  resources: [selfsubjectreviews]
  verbs: [create]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1alpha1.tenancy.tenantry.dev]
  verbs: [get, list, watch, update, patch]
# It registers its own webhooks and admission policies.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [get, list, watch, create, update, patch, delete]
# Like any API server, it obeys the cluster's admission and flow control settings.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [get, list, watch]
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas, prioritylevelconfigurations]
  verbs: [get, list, watch]
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas/status]
  verbs: [patch]
---
# Source: tenantry/templates/server-rbac.yaml
# The kinds that the server may keep in workspaces. To add one, create a
# ClusterRole with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:managed-kinds
  labels:
    app.kubernetes.io/name: tenantry
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      tenancy.tenantry.dev/aggregate-to-server: "true"
---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:managed-kinds:default
  labels:
    app.kubernetes.io/name: tenantry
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
# Source: tenantry/templates/user-rbac.yaml
# The gate lets requests through kube-apiserver to Tenantry, which decides by
# membership. It grants nothing by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:gate
  labels:
    app.kubernetes.io/name: tenantry
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: [tenants]
  verbs: [get, list, watch, update, patch]
- apiGroups: [tenancy.tenantry.dev]
  resources: [workspaces]
  verbs: [get, list, watch, create, update, patch, delete]
---
# Source: tenantry/templates/user-rbac.yaml
# The wildcard covers tenants/all and workspaces/all, which reach past membership.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:platform-admin
  labels:
    app.kubernetes.io/name: tenantry
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: ["*"]
  verbs: [get, list, watch, create, update, patch, delete]
---
# Source: tenantry/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:platform-viewer
  labels:
    app.kubernetes.io/name: tenantry
rules:
- apiGroups: [tenancy.tenantry.dev]
  resources: ["*"]
  verbs: [get, list, watch]
---
# Source: tenantry/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry:metrics-reader
  labels:
    app.kubernetes.io/name: tenantry
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]

---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenantry:server
  labels:
    app.kubernetes.io/name: tenantry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenantry:server"}
subjects:
- {kind: ServiceAccount, name: tenantry, namespace: "tenantry-system"}
---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenantry:managed-kinds
  labels:
    app.kubernetes.io/name: tenantry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenantry:managed-kinds"}
subjects:
- {kind: ServiceAccount, name: tenantry, namespace: "tenantry-system"}
---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenantry:auth-delegator
  labels:
    app.kubernetes.io/name: tenantry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
- {kind: ServiceAccount, name: tenantry, namespace: "tenantry-system"}
---
# Source: tenantry/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenantry:gate
  labels:
    app.kubernetes.io/name: tenantry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tenantry:gate"}
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenantry:server
  namespace: "tenantry-system"
  labels:
    app.kubernetes.io/name: tenantry
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch, create, update, patch]
# A create cannot be limited by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [tenantry]
  verbs: [get, list, watch, update, patch]
---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenantry:server
  namespace: "tenantry-system"
  labels:
    app.kubernetes.io/name: tenantry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "tenantry:server"}
subjects:
- {kind: ServiceAccount, name: tenantry, namespace: "tenantry-system"}
---
# Source: tenantry/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenantry:authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: tenantry
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "extension-apiserver-authentication-reader"}
subjects:
- {kind: ServiceAccount, name: tenantry, namespace: "tenantry-system"}

---
# Source: tenantry/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: tenantry
  namespace: "tenantry-system"
  labels:
    app.kubernetes.io/name: tenantry
spec:
  selector:
    app.kubernetes.io/name: tenantry
    app.kubernetes.io/component: server
  ports:
  - {name: api, port: 8443, targetPort: api}
  - {name: webhook, port: 9443, targetPort: webhook}
---
# Source: tenantry/templates/server.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tenantry
  namespace: "tenantry-system"
  labels:
    app.kubernetes.io/name: tenantry
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tenantry
      app.kubernetes.io/component: server
  serviceName: tenantry
  # With the default policy, a pod that never got ready would block the update that fixes it.
  podManagementPolicy: Parallel
  # The claim is not one of the installed objects, so no uninstall deletes it.
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests:
          storage: "8Gi"
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/name: tenantry
      annotations:
        kubectl.kubernetes.io/default-container: tenantry
    spec:
      serviceAccountName: tenantry
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: system-cluster-critical
      # A sidecar starts before the server and ends after it. This one turns webhook calls away while the server is hung.
      initContainers:
      - name: relay
        restartPolicy: Always
        image: "tenantry:dev"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests:
            cpu: 50m
            memory: 16Mi
        command: [tenantry-relay]
        args:
        - --listen=:9443
        - --server=127.0.0.1:9444
        - --logging-format=json
      containers:
      - name: tenantry
        image: "tenantry:dev"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        args:
        - --namespace=tenantry-system
        - --secure-port=8443
        - --webhook-port=9444
        - --webhook-service-port=9443
        - --logging-format=json
        - --v=0
        - --profiling=false
        - "--etcd-prefix=/tenantry"
        - --data-dir=/var/lib/tenantry
        ports:
        - {name: api, containerPort: 8443, protocol: TCP}
        # The relay listens here. Before Kubernetes 1.33, a Service cannot name a port of a sidecar.
        - {name: webhook, containerPort: 9443, protocol: TCP}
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
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: data, mountPath: /var/lib/tenantry}
      volumes:
      - {name: tmp, emptyDir: {}}

---
# Source: tenantry/templates/service.yaml
# The server fills in spec.caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.tenancy.tenantry.dev
  labels:
    app.kubernetes.io/name: tenantry
spec:
  group: tenancy.tenantry.dev
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: tenantry
    namespace: "tenantry-system"
    port: 8443

---
# Source: tenantry/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: tenantry
  labels:
    app.kubernetes.io/name: tenantry
spec:
  priorityLevelConfiguration:
    name: tenantry
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByNamespace
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: tenantry
        namespace: "tenantry-system"
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {verbs: ["*"], nonResourceURLs: ["*"]}

---
# Source: tenantry/templates/flowcontrol.yaml
# Users' requests hold seats in kube-apiserver while the server calls back to
# fulfil them, so the server must not queue behind those users.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: tenantry
  labels:
    app.kubernetes.io/name: tenantry
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 100
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 200}
