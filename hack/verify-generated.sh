#!/usr/bin/env bash
# Fails if `make generate` would change a file. It generates in a copy, so the
# work tree may be dirty and is left as it is.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/tree"
tar -c --exclude=./.git --exclude=./.run --exclude=./.cache --exclude=./bin --exclude=./dist . | tar -x -C "$scratch/tree"

cd "$scratch/tree"
# A throwaway index compares contents, and knows which files .gitignore leaves out.
snapshot() { git --git-dir="$scratch/git" --work-tree=. "$@"; }
git init --quiet --bare "$scratch/git"
snapshot add --all
before=$(snapshot write-tree)
make --no-print-directory generate
snapshot add --all
if ! snapshot --no-pager diff --cached --stat --exit-code "$before"; then
  echo "These generated files are stale. Run: make generate" >&2
  exit 1
fi
