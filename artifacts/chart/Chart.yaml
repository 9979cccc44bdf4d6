apiVersion: v2
name: tenantry
description: Tenants and self-service workspaces as an aggregated Kubernetes API
type: application
# `make dist` replaces both versions with the release's.
version: 0.0.0-dev
appVersion: dev
# ValidatingAdmissionPolicy and webhook match conditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
