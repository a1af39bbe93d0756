#!/usr/bin/env bash
# Reads from the symbols of libraries or programs what they need of the system, and prints it as a Depends line.
#
#   scripts/library-needs.sh FILE...     prints, for example: libc6 (>= 2.34), libgcc-s1
set -euo pipefail

glibc=$(readelf --version-info "$@" | grep -o 'GLIBC_[0-9][0-9.]*' | sort --version-sort | tail -1)
needs="libc6 (>= ${glibc#GLIBC_})"
for name in $(readelf --dynamic "$@" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | sort -u); do
  case $name in
    ld-linux-* | libc.so.6 | libdl.so.2 | libm.so.6 | libpthread.so.0 | librt.so.1 | libutil.so.1) ;;
    libgcc_s.so.1) needs+=", libgcc-s1" ;;
    *) echo "One of $* needs $name, and this script does not know its package." >&2 && exit 1 ;;
  esac
done
echo "$needs"
