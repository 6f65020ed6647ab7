#!/usr/bin/env bash
# Times the CPU back end of a bundle against plain Rust, rayon and JAX: the group `cpu` of peers/targets.csv.
#   run_cpu.sh [WORKLOAD]... > cpu.csv
# The rows are those of run.sh, with sizes for a CPU. A wrong result fails the run; a missed target does not.
set -euo pipefail
cd "$(dirname "$0")"
[ -x bin/yardstick ] || python3 -W ignore -m tarfile -e programs.tar.xz .
[ $# -gt 0 ] && names=$(printf '%s\n' "$@") || names=$(awk -F, '$1 == "cpu" && !seen[$2]++ { print $2 }' peers/targets.csv)
among() { grep -xFf <("bin/$1" --list) <<<"$names" || true; }
mapfile -t kernels < <(among yardstick)
mapfile -t small < <(among small_work)
mapfile -t programs < <(among whole_programs)
rows=$(mktemp)
trap 'rm -f "$rows"' EXIT
export FOLDWORK_DEVICE=cpu JAX_PLATFORMS=cpu

{
  for name in "${kernels[@]}"; do
    bin/yardstick "$name" foldwork-cpu
    bin/yardstick_native "$name" rayon gemm rustfft ode_solvers | sed '/,bytes,\|-instructions,/d; s/,rayon/&-native/'
  done
  [ ${#small[@]} -eq 0 ] || RAYON_NUM_THREADS=1 bin/small_work "${small[@]}" | sed 's/,foldwork/&-cpu/'
  if [ ${#programs[@]} -gt 0 ]; then
    bin/whole_programs --mid "${programs[@]}" | sed 's/,foldwork/&-cpu/'
    python3 peers/program_peers.py --mid "${programs[@]}" | sed 's/,jax/&-cpu/'
  fi
} | tee "$rows"
# Status 1 says that a target was missed.
python3 peers/ratios.py "$rows" --group cpu "$@" >&2 || [ $? -eq 1 ]
