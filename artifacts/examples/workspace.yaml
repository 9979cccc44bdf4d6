# An owner or creator of the tenant "acme" applies this. The name's prefix says which tenant it is for.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Workspace
metadata:
  name: acme-web
spec:
  members:
  - {kind: Group, name: qa, role: view}
