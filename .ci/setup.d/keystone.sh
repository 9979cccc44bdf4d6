#!/usr/bin/env bash
# Installs Keystone's libraries for test/identity. The package has no service: the tests start their own.
set -euo pipefail

if /usr/bin/python3 -I -c 'import keystone' 2>/dev/null; then
	exit 0
fi
as_root=()
if [ "$(id -u)" -ne 0 ]; then
	as_root=(sudo)
fi
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends python3-keystone
