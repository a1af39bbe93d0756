#!/usr/bin/env bash
# Checks that a clone, the crate and the tarball each give a library that loads and limits.
# The clone is of the last commit, and the crate of the working tree.
#
#   scripts/test-install.sh TARGET_DIRECTORY     with a release build in it
set -euo pipefail
checkout=$PWD target=$1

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

# Starts a server from one line of configuration.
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
  kill $server && wait $server
  server=
}

# Runs make in a copy of the source. It keeps the compiled dependencies, but nothing of our crate.
make_afresh() {
  (cd "$1" && cargo clean --quiet --release --package redis-ratelimit)
  expect "libraries left from another build" "$(find "$CARGO_TARGET_DIR" -name 'libratelimit.so')" ""
  make --silent -C "$@"
}

export CARGO_TARGET_DIR=$scratch/target
cargo package --quiet --locked --no-verify --allow-dirty
cp -a "$target/release" "$CARGO_TARGET_DIR"
cd "$scratch"
unset SUDO_USER MAKEFLAGS

echo "== a clone, installed under PREFIX"
git -c advice.detachedHead=false clone --quiet "file://$checkout" clone
line=$(make_afresh clone install PREFIX="$scratch/my prefix" DESTDIR= | grep ^loadmodule)
expect "the printed line" "$line" "loadmodule \"$scratch/my prefix/lib/redis/modules/libratelimit.so\""
expect_limits "$line"

echo "== the crate, staged under DESTDIR"
tar -xzf "target/package/redis-ratelimit-$version.crate"
crate=redis-ratelimit-$version module=$scratch/usr/lib/redis/modules/libratelimit.so
line=$(umask 077 && make_afresh "$crate" install PREFIX="$scratch/usr" DESTDIR="$scratch/stage" | grep ^loadmodule)
expect "the printed line" "$line" "loadmodule \"$module\""
expect "the staged files" "$(find stage -type f -printf '%m /%P')" "755 $module"
expect "directories closed to the server's user" "$(find "stage$scratch/usr" -type d ! -perm -005)" ""
mv "stage$scratch/usr" usr
expect_limits "$line"

echo "== the tarball, with the source and the build gone"
make --silent -C "$crate" dist >/dev/null
mv target/dist download
rm -rf clone "$crate" target
(cd download && sha256sum --check ./*.sha256 && tar -xzf "redis-ratelimit-$version"-*.tar.gz)
expect_limits "loadmodule \"$(echo "$scratch"/download/*/libratelimit.so)\""

echo "All three load and limit."
