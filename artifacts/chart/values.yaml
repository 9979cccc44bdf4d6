image:
  # Where you pushed the image from `make image`.
  repository: tenantry
  # Empty means the chart's appVersion.
  tag: ""
  # A sha256:... digest, which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# More than one needs etcd.servers.
replicas: 1

# The volume of the embedded etcd. An uninstall leaves it. Unused with etcd.servers.
persistence:
  size: 8Gi
  # Empty means the cluster's default class.
  storageClass: ""
  # A PersistentVolumeClaim of your own, in place of data-tenantry-0.
  existingClaim: ""

etcd:
  # https:// URLs of an external etcd cluster. Empty means the embedded one.
  servers: []
  # A Secret with ca.crt, tls.crt and tls.key for those servers.
  tlsSecret: ""
  prefix: /tenantry

tls:
  # A Secret with ca.crt, tls.crt and tls.key for tenantry.<namespace>.svc, such as
  # cert-manager writes. Empty means that the server issues and rotates its own.
  existingSecret: ""

gate:
  # Whose requests for tenants and workspaces reach Tenantry, which then decides by membership.
  subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

# More kinds that tenants and templates may keep in workspaces, such as
# {apiGroups: [policy], resources: [poddisruptionbudgets]}.
managedKinds: []

# Sign-in also needs a token webhook on kube-apiserver. A caConfigMap holds ca.crt; without one the public roots apply.
signIn:
  aws:
    # Turns on sign-in from AWS IAM, with tokens made for this name.
    clusterID: ""
    # Such as a VPC endpoint. Empty means the STS host that each token names.
    stsEndpoint: ""
    caConfigMap: ""
    # Exact names under "system:" that IdentityMappings may give.
    allowedSystemUsers: []
    allowedSystemGroups: []
  keystone:
    # Turns on sign-in from Keystone, such as https://keystone.example.com/v3.
    url: ""
    caConfigMap: ""
    # A Secret with a Keystone admin's OS_USERNAME, OS_PASSWORD and so on.
    credentialsSecret: tenantry-keystone
    projectRole: member

# Ports of the pod and of the Service. kube-apiserver must be able to reach both.
ports:
  api: 8443
  webhook: 9443

logging:
  format: json
  verbosity: 0

audit:
  # Rules of an audit.k8s.io/v1 Policy, such as {level: Metadata}. Events go to standard output.
  rules: []

serviceMonitor:
  # Needs the Prometheus operator.
  enabled: false
  labels: {}

# After `helm uninstall`, a Job frees the namespaces that Tenantry was in the middle of deleting.
uninstallJob: true

resources:
  requests: {cpu: 100m, memory: 256Mi}
# Those of the sidecar in front of the webhooks. Empty means requests of 50m and 16Mi.
relayResources: {}

# The fixed IDs suit any cluster that does not assign its own; on one that does, set them to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# While the server is down, no namespace in the cluster can finish deleting.
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
serviceAccountAnnotations: {}

# These come after the chart's own, in the form that a pod takes.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
