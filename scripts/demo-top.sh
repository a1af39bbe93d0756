#!/usr/bin/env bash
# Opens `rlctl top` on a private server with made-up traffic, and stops both when it is closed.
#
#   RATELIMIT_MODULE=LIBRARY scripts/demo-top.sh RLCTL
set -euo pipefail
rlctl=$1

# shellcheck source=scripts/private-server.sh
source scripts/private-server.sh "${RATELIMIT_MODULE:?the Makefile sets this}" \
  --ratelimit.policy-file "$PWD/rlctl/demo/policies.yaml"

# For an hour at most. It ends with the server.
redis-cli -s "$socket" -r 18000 -i 0.2 EVAL "$(<rlctl/demo/traffic.lua)" 0 >/dev/null 2>&1 &
"$rlctl" --url "unix://$socket" top
