#!/usr/bin/env bash
# Packs the stripped tests, benchmarks and examples, and the peers, for a GPU machine that has no Rust.
#   benches/bundle.sh DIR [--all-features]      then, on that machine, DIR/run.sh
# If that machine has another processor, TARGET_CPU must name it as rustc does.
set -euo pipefail
[[ $# -eq 1 || ($# -eq 2 && $2 == --all-features) ]] || { echo "usage: $0 DIR [--all-features]" >&2; exit 2; }
mkdir -p "$1/bin" "$1/examples" "$1/peers"
bundle=$(realpath "$1")
cd "$(dirname "$0")/.."

# Builds with cargo, and strips each executable into a folder under its name without cargo's hash.
pack() {
  local folder=$1 name
  shift
  cargo "$@" --message-format json-render-diagnostics ${FLAGS:+-- "$FLAGS"} | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
    while read -r executable; do
      name=$(basename "$executable")
      strip -o "$bundle/$folder/${name%-*}" "$executable"
    done
}
pack bin test --workspace "${@:2}" --test suite --test programs ${2:+--test features} --no-run
pack bin build --workspace "${@:2}" --profile bench --bench yardstick --bench compare --bench whole_programs --bench gradients \
  --bench neighbours --bench solvers
pack bin build -p foldwork-benches --features jit --profile bench --bench small_work
# The peers in Rust are also built for the processor that will run them. Foldwork picks its instructions at run time.
mv "$bundle/bin/yardstick" "$bundle/yardstick"
FLAGS="-Ctarget-cpu=${TARGET_CPU:-native}" pack bin rustc -p foldwork-benches --profile bench --bench yardstick
mv "$bundle/bin/yardstick" "$bundle/bin/yardstick_native"
mv "$bundle/yardstick" "$bundle/bin"
pack examples build --workspace "${@:2}" --profile bench --examples
# The executables have most of their bytes in common, which a wide window finds.
tar -C "$bundle" --remove-files -c bin examples | xz --lzma2=preset=0,dict=32MiB,mf=hc4 >"$bundle/programs.tar.xz"
cp benches/peers/*.* "$bundle/peers"
cp benches/run.sh benches/run_cpu.sh "$bundle"

megabytes=$(du -sm "$bundle" | cut -f1)
echo "$bundle holds $megabytes MB"
[ "$megabytes" -lt 50 ] || { echo "a bundle must stay under 50 MB" >&2; exit 1; }
