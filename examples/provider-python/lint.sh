#!/bin/sh
# Checks the provider's style and types. Needs ruff and mypy.
set -eu

cd "$(dirname "$0")"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

ruff check --no-cache src
ruff format --no-cache --diff src
sh build.sh "$stage/provider" "$stage/src"
MYPYPATH="$stage/src" mypy --cache-dir=/dev/null src
