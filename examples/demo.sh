#!/bin/sh
# Runs an example against a service of its own, and leaves nothing behind.
# Usage: demo.sh SIMLOAD SERVICE FOLDER [PROVIDER] (FOLDER is the example; `make demo` builds the rest)
set -eu

simload=$1
service=$2
example=$3
provider=${4:-}
scratch=$(mktemp -d)
service_pid=
export SIMLOAD_DATA_DIR="$scratch/data"

sim() { "$simload" -chdir="$scratch/example" "$@"; }

clean_up() {
	trap '' HUP INT TERM
	set +e
	if [ -d "$SIMLOAD_DATA_DIR" ]; then
		sim halt >/dev/null 2>&1
		# The agent exits by itself; removing its folder, below, also ends it.
		for _ in 1 2 3 4 5; do
			sim status -json 2>/dev/null | grep -q '"pid"' || break
			sleep 1
		done
	fi
	if [ -n "$service_pid" ]; then
		kill "$service_pid" 2>/dev/null
		wait "$service_pid" 2>/dev/null
	fi
	rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# init writes a lock file, so the example runs from a copy, without what a run by hand has left.
cp -R "$example" "$scratch/example"
rm -rf "$scratch/example/bin" "$scratch/example"/.simload*
if [ -n "$provider" ]; then
	mkdir "$scratch/example/bin"
	cp "$provider" "$scratch/example/bin"
	sim init
	echo
fi

if [ -f "$example/publish.sh" ]; then
	rm -rf "$scratch/example/published.git"
	sh "$scratch/example/publish.sh"
	sim init
	echo
fi

# A background job ignores Ctrl-C, so the service stays up while the load drains.
mkfifo "$scratch/url"
flags=
if [ -f "$example/service.flags" ]; then
	read -r flags <"$example/service.flags"
fi
# shellcheck disable=SC2086 # Each word is a flag.
"$service" -listen 127.0.0.1:0 $flags >"$scratch/url" &
service_pid=$!
read -r url <"$scratch/url"
echo "The service is at $url" >&2

sim plan -var "base_url=$url"
sim apply -auto-approve -var "base_url=$url"
if grep -q '^pool "' "$example"/*.sim.hcl; then
	echo
	sim pool status
	echo
	sim destroy -auto-approve
fi
