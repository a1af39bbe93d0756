#!/usr/bin/env bash
# Packs the library, rlctl and the manual as a versioned tarball, with a checksum beside it.
#
#   scripts/dist.sh LIBRARY RLCTL DIRECTORY [ARCHITECTURE]
#
# RLCTL is empty where there is none. ARCHITECTURE is as `uname -m` names it, and by default this machine's.
set -euo pipefail
library=$1 rlctl=$2 directory=$3 architecture=${4:-$(uname -m)}

package=$(cargo pkgid)
name=redis-ratelimit-${package##*[@#]}-$(uname -s | tr '[:upper:]' '[:lower:]')-$architecture

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/$name" "$directory"
cp -R "$library" ${rlctl:+"$rlctl"} LICENSE README.md CHANGELOG.md docs "$scratch/$name"

# When root unpacks it, the files must be root's and readable by the server, whoever packed them.
tar -czf "$directory/$name.tar.gz" --owner=0 --group=0 --mode=u=rwX,go=rX -C "$scratch" "$name"
(cd "$directory" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
printf '%s\n' "$directory/$name".tar.gz{,.sha256}
