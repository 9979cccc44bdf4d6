# Always has room for two pods, whatever the others use.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Workspace
metadata:
  name: pay-prod
spec:
  quotas:
  - name: compute
    reserved: {pods: "2"}
---
# Never has more than five.
apiVersion: tenancy.tenantry.dev/v1alpha1
kind: Workspace
metadata:
  name: pay-dev
spec:
  quotas:
  - name: compute
    hard: {pods: "5"}
