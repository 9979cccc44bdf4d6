#!/usr/bin/env bash
# Installs the Prometheus that checks the alert rules and the dashboard.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ ! -x .cache/prometheus/bin/prometheus ]]; then
	micromamba create --yes --quiet --prefix "$PWD/.cache/prometheus" --override-channels --channel conda-forge prometheus
fi
