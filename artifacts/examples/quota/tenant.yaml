apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Tenant
metadata:
  name: pay
spec:
  members:
  - {kind: User, name: alice@example.com, role: owner}
  quotas:
  - name: compute
    hard: {pods: "6", requests.cpu: "4", requests.memory: 8Gi}
  - name: storage
    hard: {requests.storage: 100Gi, persistentvolumeclaims: "10"}
  - name: batch
    hard: {pods: "2"}
    scopes: [Terminating]
