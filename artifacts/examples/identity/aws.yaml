# Every session of the CI role creates workspaces in tenant "shop", and manages its own.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: IdentityMapping
metadata:
  name: shop-ci
spec:
  aws:
    arn: arn:aws:iam::111122223333:role/ci/Runner
  username: "ci:{{SessionName}}"
  groups: [shop-ci]
---
# People with the ShopAdmin permission set own the tenant.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: IdentityMapping
metadata:
  name: shop-admins
spec:
  aws:
    sso: {account: "111122223333", permissionSet: ShopAdmin}
  username: "sso:{{SessionNameRaw}}"
  groups: [shop-admins]
---
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata:
  name: shop
spec:
  members:
  - {kind: Group, name: shop-admins, role: owner}
  - {kind: Group, name: shop-ci, role: creator}
