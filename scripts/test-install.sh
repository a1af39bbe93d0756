#!/usr/bin/env bash
# Checks that a clone, the crate and the tarball each give a library that loads and limits.
# The clone is of the last commit, and the crate of the working tree. Only the crate lacks rlctl,
# which the others are given ready-made, as it takes minutes to compile.
#
#   scripts/test-install.sh TARGET_DIRECTORY RLCTL     with a release build in that directory
set -euo pipefail
checkout=$PWD target=$1 rlctl=$2

# shellcheck source=scripts/expect.sh
source scripts/expect.sh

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
unset SUDO_USER MAKEFLAGS RLCTL

echo "== a clone, installed under PREFIX"
git -c advice.detachedHead=false clone --quiet "file://$checkout" clone
line=$(make_afresh clone install PREFIX="$scratch/my prefix" DESTDIR= RLCTL="$rlctl" | grep ^loadmodule)
expect "the printed line" "$line" "loadmodule \"$scratch/my prefix/lib/redis/modules/libratelimit.so\""
expect_limits "$line" "my prefix/bin/rlctl"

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
make --silent -C "$crate" dist RLCTL="$rlctl" >/dev/null
mv target/dist download
rm -rf clone "$crate" target
(cd download && sha256sum --check ./*.sha256 && tar -xzf "redis-ratelimit-$version"-*.tar.gz)
expect_limits "loadmodule \"$(echo "$scratch"/download/*/libratelimit.so)\"" download/*/rlctl

echo "All three load and limit."
