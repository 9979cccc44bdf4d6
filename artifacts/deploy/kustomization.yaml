apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- server-rbac.yaml
- user-rbac.yaml
- flowcontrol.yaml
- service.yaml
