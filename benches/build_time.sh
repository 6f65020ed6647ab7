#!/usr/bin/env bash
# Prints the CPU-seconds that rustc takes for three programs in a user's crate, once Foldwork is built.
#   benches/build_time.sh [REVISION...]      the working tree, and then each of these revisions of the library
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
export CARGO_INCREMENTAL=0 TIMEFORMAT='%U %S'

for revision in tree "$@"; do
  crate=$root/target/build-time/$revision library=$root
  mkdir -p "$crate/src/bin"
  if [ "$revision" != tree ]; then
    library=$crate-library
    mkdir -p "$library"
    git archive "$revision" | tar -x -C "$library"
  fi
  cp benches/{four_solves,whole_programs,harness}.rs "$crate/src/bin"
  awk '/^```rust/ { inside = 1; next } /^```/ && inside { exit } inside' README.md >"$crate/src/bin/readme.rs"
  cp "$library/Cargo.lock" "$crate"
  cat >"$crate/Cargo.toml" <<MANIFEST
package = { name = "user", edition = "2024" }
dependencies.foldwork.path = "$library"
profile.dev = { opt-level = 1, debug = false }
[workspace]
MANIFEST
  build() { cargo build --quiet --manifest-path "$crate/Cargo.toml" "$@" 2>&3; }
  build --package foldwork 3>&2
  for program in readme four_solves whole_programs; do
    { time build --bin "$program"; } 3>&2 2>&1 | awk -v row="$revision,$program" '{ printf "%s,%.1f\n", row, $1 + $2 }'
  done
done
