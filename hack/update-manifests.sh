#!/usr/bin/env bash
# Renders the chart, with its default values, into the plain manifests.
set -euo pipefail
cd "$(dirname "$0")/.."

go run ./hack/install .cache/helm
{
	echo "# Generated from artifacts/chart by hack/update-manifests.sh. Do not edit."
	.cache/helm template tenantry artifacts/chart --namespace tenantry-system --no-hooks
} >.cache/tenantry.yaml
mv .cache/tenantry.yaml artifacts/deploy/tenantry.yaml
