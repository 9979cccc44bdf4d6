#!/usr/bin/env bash
# Regenerates the command reference from the plugin's help texts.
set -euo pipefail
cd "$(dirname "$0")/.."

reference=$(go run ./hack/commanddocs)
echo "$reference" >docs/commands.md
