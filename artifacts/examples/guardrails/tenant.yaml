# A tenant that is held to its own nodes, registry, host names and classes.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata:
  name: shop
spec:
  members:
  - {kind: User, name: sam@example.com, role: owner}
  policy:
    nodeSelector: {pool: shop, kubernetes.io/os: linux}
    tolerations:
    - {key: dedicated, value: shop, effect: NoSchedule}
    - {key: example.com/draining, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
    allowedRegistries: [registry.example.com/shop, mirror.example.com, docker.io/library/nginx]
    imagePullPolicy: Always
    allowedServiceTypes: [ClusterIP, NodePort]
    allowedExternalIPs: [192.0.2.0/28]
    allowedHosts: [shop.example.com, "*.shop.example.com"]
    storageClasses: {allowed: [standard, fast], default: standard}
    ingressClasses: {allowed: [public], default: public}
    priorityClasses: {allowed: [normal, urgent], default: normal}
    runtimeClasses: {allowed: [sandbox], default: sandbox}
