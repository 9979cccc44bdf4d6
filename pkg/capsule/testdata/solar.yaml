# A tenant that loses no rule, with its namespace and the classes that it may use.
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: solar
spec:
  owners:
  - kind: User
    name: zoë@example.com
  - kind: ServiceAccount
    name: system:serviceaccount:flux:solar
  additionalRoleBindings:
  - clusterRoleName: view
    subjects:
    - kind: Group
      name: support
  - clusterRoleName: log-reader
    subjects:
    - kind: Group
      name: on-call
  forceTenantPrefix: false
  namespaceOptions:
    quota: 5
    additionalMetadataList:
    - labels:
        team: "{{ tenant.name }}"
        pod-security.kubernetes.io/enforce: restricted
  nodeSelector:
    pool: solar
  containerRegistries:
    allowed:
    - images.example.org
  imagePullPolicies:
  - Always
  storageClasses:
    default: slow
    matchLabels:
      open: "true"
  ingressOptions:
    allowedHostnames:
      allowed:
      - solar.example.org
  serviceOptions:
    allowedServices:
      nodePort: false
      loadBalancer: false
    externalIPs:
      allowed:
      - 192.0.2.7
  resourceQuotas:
    items:
    - hard:
        pods: "12"
      scopes:
      - NotTerminating
  limitRanges:
    items:
    - limits:
      - type: Container
        max:
          cpu: "2"
  networkPolicies:
    items:
    - podSelector: {}
      ingress:
      - from:
        - namespaceSelector:
            matchLabels:
              capsule.clastix.io/tenant: solar
---
apiVersion: v1
kind: Namespace
metadata:
  name: panels
  ownerReferences:
  - apiVersion: capsule.clastix.io/v1beta2
    kind: Tenant
    name: solar
    uid: 5c1d
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fast
  labels:
    open: "true"
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: reserved
