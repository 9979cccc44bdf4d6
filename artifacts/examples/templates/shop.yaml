# A platform admin applies this: a template, a tenant that allows it, and a workspace that chooses it.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: WorkspaceTemplate
metadata:
  name: web
spec:
  parameters:
  - {name: domain, default: www, pattern: "[a-z]+"}
  resources:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: site}
    data:
      url: https://${domain}.${tenant}.example.com
  roles:
  - name: operator
    rules:
    - {apiGroups: [""], resources: [pods], verbs: [get, list, delete]}
---
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata:
  name: shop
spec:
  members:
  - {kind: User, name: sam@example.com, role: owner}
  templates:
    allowed: [web]
  namespaceMetadata:
    labels: {cost-center: "42"}
  resources:
  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: deployer}
---
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Workspace
metadata:
  name: shop-front
spec:
  templates:
  - name: web
    parameters: {domain: store}
  members:
  - {kind: Group, name: on-call, role: operator}
