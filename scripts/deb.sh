#!/usr/bin/env bash
# Packs the library, rlctl and the manual as a Debian package, with a checksum beside it.
#
#   scripts/deb.sh LIBRARY RLCTL DIRECTORY [ARCHITECTURE]     as `uname -m` names it; by default this machine's
set -euo pipefail
library=$1 rlctl=$2 directory=$3 architecture=${4:-$(uname -m)}

case $architecture in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) echo "There is a package for x86_64 and for aarch64, but not for $architecture." >&2 && exit 1 ;;
esac
package=$(cargo pkgid)
version=${package##*[@#]}
version=${version/-/\~} # To dpkg, it is 1.0.0~rc1 that comes before 1.0.0.
name=redis-ratelimit_${version}_$architecture.deb
needs=$("$(dirname "$0")/library-needs.sh" "$library" ${rlctl:+"$rlctl"})

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
# Debian's redis-server.service may run code only from /usr/lib and /lib.
"$(dirname "$0")/install.sh" "$library" "$rlctl" /usr "$root" >/dev/null
manual=$root/usr/share/doc/redis-ratelimit
mkdir -p "$manual" "$root/DEBIAN" "$directory"
cp -R README.md CHANGELOG.md docs "$manual"
cp LICENSE "$manual/copyright"

(cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
cat >"$root/DEBIAN/control" <<CONTROL
Package: redis-ratelimit
Version: $version
Architecture: $architecture
Maintainer: The redis-ratelimit authors
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: $needs
Recommends: tzdata
Suggests: ca-certificates
Enhances: redis-server, valkey-server
Section: database
Priority: optional
Description: rate limiting module for Redis and Valkey
 To load it, add this line to the server's configuration and restart it:
 .
  loadmodule /usr/lib/redis/modules/libratelimit.so
 .
 The program rlctl shows who is being limited, and why.
CONTROL
chmod -R u=rwX,go=rX "$root"

# Some versions of dpkg would choose zstd, which others cannot read.
dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$directory/$name" >/dev/null
(cd "$directory" && sha256sum "$name" >"$name.sha256")
printf '%s\n' "$directory/$name"{,.sha256}
