#!/usr/bin/env bash
# Usage: echo_test.sh SERVER CLIENT
# Runs the echo examples in libco's style against each other, on loopback.
set -euo pipefail
server=$1 client=$2
fail() { echo "echo_test: $*" >&2; exit 1; }

exec 3< <(exec timeout 120 "$server" 127.0.0.1 0 20 2)
pid=$!
trap 'kill "$pid"' EXIT
read -r banner <&3
port=${banner#listening on 127.0.0.1:}

# More connections than the server has coroutines, so that some wait their turn.
report=$(timeout 100 "$client" 127.0.0.1 "$port" 25 2 40)
[[ $report == $'1000 echoes\n1000 echoes' ]] || fail "the client printed '$report'"

kill "$pid"
trap - EXIT
cat <&3  # It ends once every process of the server has.
if report=$("$client" 127.0.0.1 "$port" 1 1 1 2>&1); then fail "the client succeeded without a server"; fi
[[ $report == *'Connection refused'* ]] || fail "without a server, the client printed '$report'"
if report=$("$server" 127.0.0.1 70000 1 1 2>&1); then fail "the server took port 70000"; fi
[[ $report == *PORT* ]] || fail "given a bad port, the server printed '$report'"
