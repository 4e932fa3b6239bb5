#!/usr/bin/env bash
# Runs this example on a cluster on loopback: NATS, some agents and a target. Leaves nothing behind.
# Usage: [NODES=3] [AGENTS=3] [PORT=14222] local.sh [FLAGS OF APPLY]
# SIMLOAD, SERVICE and NATS_SERVER name binaries to use. The first two are built if they are not given.
set -euo pipefail

nodes=${NODES:-3}
agents=${AGENTS:-3}
port=${PORT:-14222} # clients use this and the next two; routes use the three after
example=$(cd "$(dirname "$0")" && pwd)

fail() {
	echo "local.sh: $*" >&2
	exit 1
}

[[ $nodes == [13] ]] || fail "NODES must be 1 or 3"
[[ $agents =~ ^[1-9][0-9]*$ ]] || fail "AGENTS must be a whole number, at least 1"
[[ $port =~ ^[1-9][0-9]*$ ]] || fail "PORT must be a port number"
nats=$(PATH=$PATH:/usr/sbin command -v "${NATS_SERVER:-nats-server}") || fail "install nats-server, or set NATS_SERVER to it"

scratch=$(mktemp -d)
agent_pids=()
server_pids=()

stop() {
	(($#)) || return 0
	kill "$@" 2>/dev/null
	wait "$@" 2>/dev/null
}

sim() { "$simload" -chdir="$example" "$@"; }

clean_up() {
	trap '' HUP INT TERM
	set +e
	if ((${#agent_pids[@]})); then
		sim halt >/dev/null 2>&1
		stop "${agent_pids[@]}"
	fi
	stop ${server_pids[@]+"${server_pids[@]}"}
	rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# Usage: background LOG COMMAND...
# With a process group of its own, the command outlasts Ctrl-C, so that the load can drain.
background() {
	set -m
	"${@:2}" </dev/null >"$scratch/$1.log" 2>&1 &
	set +m
}

# Usage: await WHAT COMMAND...
await() {
	local deadline=$((SECONDS + 30)) pid
	until "${@:2}"; do
		for pid in "${server_pids[@]}"; do
			kill -0 "$pid" 2>/dev/null || deadline=0
		done
		if ((SECONDS > deadline)); then
			tail -n 5 "$scratch"/*.log >&2
			fail "gave up waiting for $1"
		fi
		sleep 0.2
	done
}

logged() { grep -qs "$1" "${@:2}"; }

# An agent exits if the cluster has not formed yet, so this starts it again, as a supervisor would.
all_joined() {
	local i
	for ((i = 0; i < agents; i++)); do
		if ! kill -0 "${agent_pids[i]:-}" 2>/dev/null; then
			background "agent-$i" "$simload" agent
			agent_pids[i]=$!
		fi
	done
	[[ $(sim status -json 2>/dev/null | grep -o '"pid"' | wc -l) -eq $agents ]]
}

simload=${SIMLOAD:-$scratch/simload}
service=${SERVICE:-$scratch/service}
[[ -n ${SIMLOAD:-} ]] || go build -C "$example" -o "$simload" ../../cmd/simload
[[ -n ${SERVICE:-} ]] || go build -C "$example" -o "$service" ./service

background service "$service" -listen 127.0.0.1:0
server_pids+=($!)
await "the target" logged '^http://' "$scratch/service.log"
export SIMLOAD_VAR_base_url
read -r SIMLOAD_VAR_base_url <"$scratch/service.log"

urls=
routes=nats://127.0.0.1:$((port + 3)),nats://127.0.0.1:$((port + 4)),nats://127.0.0.1:$((port + 5))
for ((i = 0; i < nodes; i++)); do
	flags=(--jetstream --store_dir "$scratch/nats-$i" --name "nats-$i" --addr 127.0.0.1 --port $((port + i)))
	((nodes == 1)) || flags+=(--cluster_name simload --cluster "nats://127.0.0.1:$((port + 3 + i))" --routes "$routes")
	background "nats-$i" "$nats" "${flags[@]}"
	server_pids+=($!)
	# Only once our own server has the port is it safe to send anything there.
	await "NATS on port $((port + i))" logged 'Server is ready' "$scratch/nats-$i.log"
	urls+=${urls:+,}nats://127.0.0.1:$((port + i))
done

export SIMLOAD_BACKEND=$urls SIMLOAD_WORKSPACE=example SIMLOAD_DATA_DIR=$scratch/data
await "the agents" all_joined

cat >&2 <<END
Agents: ${agent_pids[*]}. NATS: ${server_pids[*]:1}. Kill one, and watch from another terminal:
  $simload status --watch --backend $urls --workspace example

END
sim apply -auto-approve "$@"
echo
sim status
