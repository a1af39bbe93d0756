#!/usr/bin/env bash
# Serves the module on loopback from a scratch directory, until interrupted.
#
#   scripts/serve.sh LIBRARY PORT
set -euo pipefail
library=$1 port=$2

if ! [[ $port =~ ^[1-9][0-9]{0,4}$ ]] || [ "$port" -gt 65535 ]; then
  echo "PORT must be a number from 1 to 65535, not '$port'." >&2
  exit 1
fi
if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
  echo "Port $port is taken. Choose another, as in: make run PORT=$((port % 65535 + 1))" >&2
  exit 1
fi

scratch=$(mktemp -d)
redis-server --bind 127.0.0.1 --port "$port" --dir "$scratch" --save '' --loglevel warning \
  --loadmodule "$library" &
server=$!
trap 'kill $server 2>/dev/null && wait $server; rm -rf "$scratch"' EXIT
trap exit INT TERM

until redis-cli -p "$port" ping >/dev/null 2>&1; do
  kill -0 $server 2>/dev/null || exit 1
  sleep 0.05
done
cat <<MESSAGE
Serving on 127.0.0.1:$port. Nothing is saved, and Ctrl-C stops it. In another terminal:

  $(command -v redis-cli) -p $port RL.GCRA user:42 10 1m
MESSAGE
wait $server
