#!/usr/bin/env bash
# Gets what a make target needs and is missing, and says so.
#
#   scripts/setup.sh NEED...     where each NEED is one of the need_* functions here or in needs/
#
# Libraries and command-line tools come from apt. Servers go under $TOOLS, outside the checkout,
# so that no system service is left behind.
set -euo pipefail

TOOLS=${TOOLS:?the Makefile sets this}
mkdir -p "$TOOLS/bin"

say() { printf 'setup: %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }
give_up() {
  say "cannot install it here. Please install $*, then try again."
  exit 1
}

apt_get() {
  have apt-get || return 1
  local as_root=()
  if [ "$(id -u)" != 0 ]; then
    have sudo || return 1
    as_root=(sudo)
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >/dev/null
}

apt_install() {
  say "installing $* with apt"
  apt_get update && apt_get install -y --no-install-recommends "$@"
}

# Unpacks Debian packages, and those of their dependencies that are not installed, into $TOOLS/$1.
apt_unpack() {
  local root=$TOOLS/$1 missing scratch package
  shift
  [ -d "$root" ] && return
  say "unpacking $* into $root"
  apt_get update || return 1
  # An upgrade has the installed version in brackets after its name.
  mapfile -t missing < <(apt-get -s install --no-install-recommends "$@" | awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }')
  # Renamed into place, so that an interrupted run is not taken for a finished one.
  scratch=$(mktemp -d "$root.XXXXXX")
  (cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@" "${missing[@]}") || return 1
  for package in "$scratch"/*.deb; do dpkg -x "$package" "$scratch/root" || return 1; done
  mv "$scratch/root" "$root" && rm -r "$scratch"
}

# Installs one conda-forge package into $TOOLS/$1.
conda_install() {
  local tool
  [ -d "$TOOLS/$1/bin" ] && return
  for tool in micromamba mamba conda; do
    have $tool || continue
    say "installing $2 from conda-forge into $TOOLS/$1"
    $tool create -q -y -p "$TOOLS/$1" --override-channels -c conda-forge "$2" >/dev/null
    return
  done
  return 1
}

# Prints a server's version, such as 7.0.15, or nothing.
version_of() { { "$1" --version 2>/dev/null || true; } | sed -n 's/.* v=\([0-9.]*\).*/\1/p'; }

has_libclang() {
  [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ] ||
    compgen -G '/usr/lib/llvm-*/lib/libclang[.-]*so*' | grep -qv -- -cpp ||
    compgen -G '/usr/lib*/libclang.so*' >/dev/null
}

has_redis() {
  local version
  version=$(version_of redis-server)
  [ -n "$version" ] && printf '%s\n' 7.0.5 "$version" | sort --check=quiet --version-sort && have redis-cli
}

has_python() { python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

need_build() {
  have cc || apt_install gcc libc6-dev || give_up "a C compiler"
  has_libclang || apt_install libclang-dev || give_up "libclang (libclang-dev, clang-devel or clang), or set LIBCLANG_PATH"
}

need_zones() {
  [ -d "${TZDIR:-/usr/share/zoneinfo}/Europe" ] || apt_install tzdata || give_up "the time zone database (tzdata)"
}

need_redis() {
  has_redis && return
  say "found no Redis of 7.0.5 or later"
  # Debian's redis-server package is a service and a link to this program of redis-tools.
  if have redis-check-rdb || apt_install redis-tools; then
    ln -sf "$(command -v redis-check-rdb)" "$TOOLS/bin/redis-server"
    hash -r
    has_redis && return
  fi
  conda_install redis-8.8 redis-server=8.8 || give_up "Redis 7.0.5 or later, with redis-cli"
  ln -sf "$TOOLS"/redis-8.8/bin/redis-{server,cli,benchmark} "$TOOLS/bin/"
}

# The bounds of the instruction benchmark are for this version, whichever the machine has.
need_redis_7() {
  need_redis
  if [[ $(version_of redis-server) == 7.0.* ]]; then
    mkdir -p "$TOOLS/redis-7.0/bin"
    [ -e "$TOOLS/redis-7.0/bin/redis-server" ] || ln -sf "$(command -v redis-server)" "$TOOLS/redis-7.0/bin/"
  fi
  conda_install redis-7.0 'redis-server>=7.0.5,<7.1' || give_up "micromamba, mamba or conda"
}

need_servers() {
  local conda="micromamba, mamba or conda"
  need_redis_7
  conda_install redis-6.2 redis-server=6.2 || give_up "$conda"
  conda_install redis-7.0.4 redis-server=7.0.4 || give_up "$conda"
  conda_install redis-7.2 redis-server=7.2 || give_up "$conda"
  conda_install redis-8.6 redis-server=8.6 || give_up "$conda"
  conda_install redis-8.8 redis-server=8.8 || give_up "$conda"
  conda_install valkey-9.1 valkey-server=9.1 || give_up "$conda"
}

need_clippy() {
  { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 ||
    rustup component add rustfmt clippy || give_up "rustfmt and clippy"
}

need_shellcheck() {
  have shellcheck || apt_install shellcheck || give_up shellcheck
}

need_luacheck() {
  have luacheck || apt_install lua-check || give_up luacheck
}

need_wrk() {
  have wrk || apt_install wrk || give_up wrk
}

need_nginx() {
  apt_unpack nginx nginx libnginx-mod-http-ndk libnginx-mod-http-lua lua-resty-core lua-resty-lrucache lua-nginx-redis ||
    give_up "apt, with Debian's packages for nginx and Lua"
}

need_node_exporter() {
  apt_unpack node-exporter prometheus-node-exporter || give_up "apt, with Debian's prometheus-node-exporter"
}

# Makes $TOOLS/$1 with the pins in $2, and installs our package there as a user's is. The rest is a
# command that prints the path of a Python.
client_venv() {
  local venv=$TOOLS/$1 pins=clients/python/$2 python
  local install=("$venv/bin/pip" install --quiet --disable-pip-version-check)
  shift 2
  if ! { cmp -s "$pins" "$venv/pins" && "$venv/bin/python" -c ''; }; then
    python=$("$@")
    say "installing $pins into $venv"
    "$python" -m venv --clear "$venv"
    "${install[@]}" --requirement "$pins"
    cp "$pins" "$venv/pins"
  fi
  "${install[@]}" --force-reinstall --no-build-isolation --no-deps ./clients/python
}

system_python() {
  has_python || { apt_install python3-venv && has_python; } || give_up "Python 3.11 or later, with venv"
  command -v python3
}

oldest_python() {
  conda_install python-3.10 python=3.10.22 || give_up "micromamba, mamba or conda"
  echo "$TOOLS/python-3.10/bin/python"
}

need_python() { client_venv venv requirements-dev.txt system_python; }

# The oldest Python and redis-py that the package supports.
need_oldest_python() { client_venv venv-oldest requirements-oldest.txt oldest_python; }

need_valgrind() {
  have valgrind || apt_install valgrind || give_up valgrind
}

# The fuzz targets link libFuzzer, which is C++.
need_cxx() {
  have c++ || apt_install g++ || give_up "a C++ compiler"
}

need_fuzz() {
  have cargo-fuzz || { say "installing cargo-fuzz" && cargo install --locked --root "$TOOLS" cargo-fuzz; }
}

shopt -s nullglob
for needs in "$(dirname "$0")"/needs/*.sh; do
  # shellcheck source=/dev/null
  source "$needs"
done
shopt -u nullglob

for need in "$@"; do "need_$need"; done
