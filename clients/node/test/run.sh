#!/usr/bin/env bash
# Packs the package, installs the archive into a copy of this directory outside the checkout, checks its types
# there, and runs node there with the given arguments.
set -euo pipefail
cd "$(dirname "$0")"
export npm_config_audit=false npm_config_fund=false npm_config_loglevel=error

app=$(mktemp -d)
trap 'rm -rf "$app"' EXIT
cp .npmrc ./*.json ./*.js ./*.ts ../../cases.json "$app"
cp ../../../LICENSE "$app/LICENSE.expected"
(cd .. && npm pack --pack-destination "$app" >/dev/null)

cd "$app"
npm install --ignore-scripts --prefer-offline ./redis-ratelimit-client-*.tgz >/dev/null
node_modules/.bin/tsc
node "$@"
