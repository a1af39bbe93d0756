# shellcheck shell=bash
# What the tests of installing share: $version, a $scratch directory, and two checks.

package=$(cargo pkgid)
version=${package##*[@#]}
IFS=.- read -r major minor patch _ <<<"$version"

scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || { kill $server && wait $server; } 2>/dev/null; rm -rf "$scratch"' EXIT

# expect WHAT ACTUAL EXPECTED
expect() {
  [ "$2" = "$3" ] && return
  printf 'FAILED: %s\n  expected: %s\n  got:      %s\n' "$1" "$3" "$2" >&2
  exit 1
}

cli() { redis-cli -s "$scratch/socket" "$@"; }

# expect_limits LINE [RLCTL]: starts a server from one line of configuration.
expect_limits() {
  printf '%s\n' "$1" >"$scratch/redis.conf"
  redis-server "$scratch/redis.conf" --port 0 --unixsocket "$scratch/socket" --dir "$scratch" \
    --save '' >"$scratch/log" &
  server=$!
  until cli ping >/dev/null 2>&1; do
    kill -0 $server 2>/dev/null || { cat "$scratch/log" >&2 && exit 1; }
    sleep 0.05
  done
  expect "MODULE LIST" "$(cli MODULE LIST | grep -x -A 2 ratelimit | xargs)" \
    "ratelimit ver $((major * 10000 + minor * 100 + patch))"
  expect "a first call" "$(cli RL.GCRA key 1 1d | xargs)" "0 1 0 0 86400000"
  expect "a second call" "$(cli RL.GCRA key 1 1d | sed -n 1p)" 1
  [ $# = 1 ] || expect "rlctl list" "$("$2" --url "unix://$scratch/socket" list --json | cut -d, -f1,2)" \
    '{"key":"key","percent":100'
  kill $server && wait $server
  server=
}
