# shellcheck shell=bash
# Starts a server on the Unix socket $socket, which lasts as long as the script.
#
#   source scripts/private-server.sh LIBRARY [OPTION...]

scratch=$(mktemp -d)
socket=$scratch/socket
redis-server --port 0 --unixsocket "$socket" --dir "$scratch" --save '' \
  --logfile "$scratch/log" --loadmodule "$@" &
server=$!
trap 'kill $server 2>/dev/null && wait $server; rm -rf "$scratch"' EXIT

until redis-cli -s "$socket" ping >/dev/null 2>&1; do
  kill -0 $server 2>/dev/null || { cat "$scratch/log" >&2 && exit 1; }
  sleep 0.05
done
