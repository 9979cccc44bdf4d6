apiVersion: v1
kind: Service
metadata:
  name: tenantry
  namespace: tenantry-system
spec:
  selector:
    app.kubernetes.io/name: tenantry
  ports:
  - {name: api, port: 443, targetPort: api}
  - {name: webhook, port: 9443, targetPort: webhook}
---
# The server fills in spec.caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.tenancy.tenantry.dev
spec:
  group: tenancy.tenantry.dev
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: tenantry
    namespace: tenantry-system
    port: 443
