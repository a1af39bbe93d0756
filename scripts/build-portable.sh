#!/usr/bin/env bash
# Builds the library and rlctl for x86_64 or aarch64, and checks that they need nothing but glibc 2.17.
#
#   scripts/build-portable.sh ARCHITECTURE TARGET_DIRECTORY
set -euo pipefail
architecture=$1 directory=$2
readonly GLIBC=2.17
toolchain=${TOOLS:?the Makefile sets this}/toolchain
target=$architecture-unknown-linux-gnu prefix=$architecture-conda-linux-gnu

export PATH=$toolchain/bin:$PATH TARGET_CC=$prefix-gcc TARGET_AR=$prefix-ar
export BINDGEN_EXTRA_CLANG_ARGS="--sysroot='$toolchain/$prefix/sysroot'"
# conda's gcc would have the library search the toolchain's directory. Its built-in specs do not.
mkdir -p "$directory"
"$TARGET_CC" -dumpspecs >"$directory/specs"

# build FILE TARGET_DIRECTORY CARGO_OPTION...
build() {
  local file=$2/$target/release/$1 needs only_glibc='^libc6 \(>= ([0-9.]+)\)$'
  # Linking gcc's unwinder in, for the panic guard, spares the server libgcc_s.
  cargo rustc --release --locked "${@:3}" --target "$target" --target-dir "$2" \
    --config "target.$target.linker='$TARGET_CC'" \
    -- -C link-arg=-specs="$directory/specs" -l static:-bundle=gcc_eh

  needs=$(scripts/library-needs.sh "$file")
  if ! [[ $needs =~ $only_glibc ]] || ! printf '%s\n' "${BASH_REMATCH[1]}" $GLIBC | sort --check=quiet --version-sort; then
    echo "$file needs $needs, and should need only glibc $GLIBC." >&2
    exit 1
  fi
  if readelf --dynamic "$file" | grep -E 'RPATH|RUNPATH' >&2; then
    echo "$file would look for libraries in a directory of this machine." >&2
    exit 1
  fi
}

build libratelimit.so "$directory" --lib --crate-type cdylib
# Apart, for the reason in make/rlctl.mk.
build rlctl "$directory/rlctl" --package rlctl --bin rlctl
