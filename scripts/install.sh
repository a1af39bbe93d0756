#!/usr/bin/env bash
# Installs the library under a prefix, and prints the line that loads it.
#
#   scripts/install.sh LIBRARY PREFIX [DESTDIR]
set -euo pipefail
library=$1 prefix=$2 destdir=${3:-}

if ! [ -f "$library" ]; then
  echo "There is no $library. Run 'make build' first, without sudo." >&2
  exit 1
fi
# A relative path in redis.conf would depend on the server's directory.
if [[ $prefix != /* ]]; then
  echo "PREFIX must be an absolute path, not '$prefix'." >&2
  exit 1
fi

module=${prefix%/}/lib/redis/modules/${library##*/}
install -d "$destdir${module%/*}"
# Redis refuses a module that is not executable. And unlike cp, install makes a new file, so a
# server that has the old one mapped runs on.
install -m 755 "$library" "$destdir$module"

printf 'Installed %s. Add this line to redis.conf:\n\nloadmodule "%s"\n' "$destdir$module" "$module"
