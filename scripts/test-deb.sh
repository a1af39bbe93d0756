#!/usr/bin/env bash
# Checks that dpkg installs and removes the package, and that its library and rlctl work.
# dpkg works in a scratch root, so this needs no privileges and changes nothing on the machine.
#
#   scripts/test-deb.sh LIBRARY RLCTL
set -euo pipefail
library=$1 rlctl=$2
unit=$(find "${TOOLS:?the Makefile sets this}/debian-unit" -name redis-server.service)
# shellcheck source=scripts/expect.sh
source scripts/expect.sh

(umask 077 && scripts/deb.sh "$library" "$rlctl" "$scratch" >/dev/null)
cd "$scratch"
sha256sum --check ./*.sha256
deb=$(echo "$scratch"/*.deb)
expect "the version" "$(dpkg-deb --field "$deb" Version | tr '~' -)" "$version"
expect "owners" "$(dpkg-deb --contents "$deb" | awk '{ print $2 }' | sort -u)" root/root

# The scratch root has no libc6, so the machine's own apt judges the dependencies.
apt-get -qq --simulate --no-download --no-install-recommends install "$deb" >/dev/null
mkdir -p root/var/lib/dpkg
in_root() {
  PATH=$PATH:/usr/sbin:/sbin dpkg --root "$scratch/root" --log /dev/null --force-not-root --force-depends "$@" \
    >dpkg.log 2>&1 || { cat dpkg.log >&2 && exit 1; }
}
in_root --install "$deb"

module=$(dpkg-deb --field "$deb" Description | sed -n 's/^ *loadmodule //p')
expect "the library's mode" "$(stat -c %a "root$module")" 755
expect "files closed to the server's user" "$(find root/usr ! -perm -004 -o -type d ! -perm -005)" ""
read -ra allowed < <(sed -n 's/^ExecPaths=//p' "$unit")
verdict=no
for path in "${allowed[@]}"; do [[ $module != "$path"/* ]] || verdict=yes; done
expect "whether Debian's service may run $module" $verdict yes
expect_limits "loadmodule \"$scratch/root$module\"" root/usr/bin/rlctl

in_root --purge redis-ratelimit
expect "what a purge leaves" "$(find root -type f ! -path 'root/var/*')" ""

echo "The package installs, loads, limits and goes."
