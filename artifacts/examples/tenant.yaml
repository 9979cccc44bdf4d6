# A platform admin applies this.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata:
  name: acme
spec:
  displayName: Acme
  maxWorkspaces: 20
  members:
  - {kind: User, name: alice@example.com, role: owner}
  - {kind: Group, name: acme-devs, role: creator}
  - {kind: User, name: audit@example.com, role: view}
