#!/usr/bin/env bash
# Regenerates the OpenAPI document and the API reference. It runs after update-codegen.sh, whose output it reads.
set -euo pipefail
cd "$(dirname "$0")/.."

go run ./hack/apidocs artifacts/openapi/tenantry.json docs/api.md
