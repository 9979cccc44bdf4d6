# A project "lab" in Keystone, and a user "alice" who owns the tenant. Give her a password with:
#   kubectl -n tenantry-system create secret generic lab-alice --from-file=password=FILE
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata:
  name: lab
spec:
  defaultWorkspace: true
  keystone:
    users:
    - name: alice
      passwordSecretRef: {name: lab-alice, key: password}
      role: owner
