# An owner of the tenant may set clusters and quotas. The overrides need a platform admin.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Workspace
metadata:
  name: shop-web
spec:
  placement:
    clusters: [edge-1]
    quotas:
    - {name: compute, hard: {pods: "5"}}
    overrides:
    - cluster: edge-1
      kind: ConfigMap
      name: site
      patch:
      - {op: replace, path: /data/region, value: north}
