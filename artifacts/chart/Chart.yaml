apiVersion: v2
name: tenantry
description: Tenants and self-service workspaces as an aggregated Kubernetes API
type: application
# `make dist` replaces both versions with the release's.
version: 0.0.0-dev
appVersion: dev
# The admission policies use the CIDR library of CEL.
kubeVersion: ">=1.31.0-0"
