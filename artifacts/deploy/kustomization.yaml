# namespace.yaml is applied by itself: listed here, `kubectl delete -k` would
# delete the namespace, and with it the server's volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- tenantry.yaml
