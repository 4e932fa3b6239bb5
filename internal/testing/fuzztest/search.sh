#!/bin/sh
# search.sh TIME PATTERN PACKAGE...: `go test -fuzz` takes one target at a time, so this goes through all that match.
set -u
time=$1 pattern=$2 failed=
shift 2
for dir in $(go list -f '{{.Dir}}' "$@"); do
	for target in $(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' "$dir"/*.go | grep -E -- "$pattern"); do
		echo "==> $target in $dir"
		go test "$dir" -run '^$' -fuzz "^$target\$" -fuzztime "$time" -fuzzminimizetime 5s || failed="$failed $target"
	done
done
[ -z "$failed" ] || { echo "Failed:$failed" >&2 && exit 1; }
