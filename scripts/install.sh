#!/usr/bin/env bash
# Installs the library and rlctl under a prefix, and prints the line that loads the library.
#
#   scripts/install.sh LIBRARY RLCTL PREFIX [DESTDIR]     RLCTL is empty where there is none
set -euo pipefail
library=$1 rlctl=$2 prefix=$3 destdir=${4:-}

for file in "$library" ${rlctl:+"$rlctl"}; do
  [ -f "$file" ] && continue
  echo "There is no $file. Run 'make build${rlctl:+ rlctl}' first, without sudo." >&2
  exit 1
done
# A relative path in redis.conf would depend on the server's directory.
if [[ $prefix != /* ]]; then
  echo "PREFIX must be an absolute path, not '$prefix'." >&2
  exit 1
fi

if [ -n "$rlctl" ]; then
  program=$destdir${prefix%/}/bin/rlctl
  # On a directory that exists, such as /usr/local/bin, `install -d` would change the mode.
  [ -d "${program%/*}" ] || install -d "${program%/*}"
  install -m 755 "$rlctl" "$program"
  echo "Installed $program."
fi

module=${prefix%/}/lib/redis/modules/${library##*/}
install -d "$destdir${module%/*}"
# Redis refuses a module that is not executable. And unlike cp, install makes a new file, so a
# server that has the old one mapped runs on.
install -m 755 "$library" "$destdir$module"

printf 'Installed %s. Add this line to redis.conf:\n\nloadmodule "%s"\n' "$destdir$module" "$module"
