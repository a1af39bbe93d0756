#!/usr/bin/env bash
# Floods examples/nginx from one caller, with and without its cache of refusals.
#
#   scripts/bench-nginx.sh LIBRARY
set -euo pipefail
library=$1 launcher=$PWD/tests/examples/nginx.sh
# A refusal is remembered only for its wait: up to 600 ms under the first rule, and 10 ms under the second.
readonly RULES=("GCRA 100 1m" "GCRA 100 1s") CONNECTIONS=32 DURATION=5s ROUNDS=3

scratch=$(mktemp -d)
redis='' nginx=''
trap 'kill $nginx $redis 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
cd "$scratch"

# await PID COMMAND...: polls the command for as long as the process lives.
await() {
  until "${@:2}" >/dev/null 2>&1; do
    kill -0 "$1" 2>/dev/null || { cat log >&2 && exit 1; }
    sleep 0.05
  done
}
cli() { redis-cli -s socket "$@"; }

# If a port is taken its server exits, and so do we, before any load is sent.
redis_port=$((23000 + RANDOM % 4000 * 2))
export PORT=$((redis_port + 1)) REDIS_URL=redis://127.0.0.1:$redis_port ON_FAILURE=closed TIMEOUT_MS=5000
redis-server --bind 127.0.0.1 --port $redis_port --unixsocket socket --save '' --loadmodule "$library" >log &
redis=$!
await $redis cli ping

# flood CACHE_MS: prints requests a second, requests, those served, and calls to Redis.
flood() {
  local report calls
  CACHE_MS=$1 "$launcher" >log 2>&1 &
  nginx=$!
  await $nginx test -s nginx.pid # It is written once the port is ours.
  { cli FLUSHALL && cli CONFIG RESETSTAT; } >/dev/null
  report=$(wrk --threads 1 --connections $CONNECTIONS --duration $DURATION "http://127.0.0.1:$PORT/")
  kill -QUIT $nginx && wait $nginx
  nginx=
  if grep "no rate limit verdict" log >&2; then exit 1; fi
  calls=$(cli INFO commandstats | sed -n 's/^cmdstat_rl.check:calls=\([0-9]*\).*/\1/Ip')
  awk -v calls="$calls" '
    / requests in / { requests = $1 }
    /Non-2xx/ { refused = $NF }
    /^Requests\/sec/ { printf "%d | %d | %d | %d\n", $2, requests, requests - refused, calls }
  ' <<<"$report"
}

echo "$CONNECTIONS connections for $DURATION, the median of $ROUNDS rounds"
echo
echo "| rule | cache | requests a second | requests | served | Redis calls |"
echo "|---|---|--:|--:|--:|--:|"
for rule in "${RULES[@]}"; do
  cli CONFIG SET ratelimit.policies "api: $rule" >/dev/null
  for _ in $(seq $ROUNDS); do
    flood 0 >>off
    flood 60000 >>on
  done
  for cache in off on; do
    echo "| \`$rule\` | $cache | $(sort -n $cache | sed -n "$((ROUNDS / 2 + 1))p") |"
    rm $cache
  done
done
