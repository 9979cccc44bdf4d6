# A platform admin applies this. `make run MEMBERS=1` registers the cluster edge-1.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata:
  name: shop
spec:
  members:
  - {kind: User, name: alice@example.com, role: owner}
  allowedClusters: [edge-1]
  quotas:
  - {name: compute, hard: {pods: "20"}}
  resources:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: site}
    data: {region: central}
