#!/bin/sh
# Makes the provider one executable file, because simload installs and checksums one file.
# Usage: build.sh OUTPUT [FOLDER]. The folder, if given, keeps the sources and what protoc generates.
set -eu

here=$(dirname "$0")
output=$1
if [ $# -gt 1 ]; then
	stage=$2
else
	stage=$(mktemp -d)
	trap 'rm -rf "$stage"' EXIT
fi

mkdir -p "$stage" "$(dirname "$output")"
cp "$here"/src/*.py "$stage"
protoc -I "$here/../../plugins/proto" --python_out="$stage" --pyi_out="$stage" provider.proto
/usr/bin/python3 -m zipapp "$stage" -p /usr/bin/python3 -o "$output"
