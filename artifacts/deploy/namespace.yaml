apiVersion: v1
kind: Namespace
metadata:
  name: tenantry-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
