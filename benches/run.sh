#!/usr/bin/env bash
# Runs a bundle: the tests and the examples, then Foldwork and its peers on each workload.
#   run.sh [--no-tests] [--no-python] [--small | --mid] [WORKLOAD | GROUP]... > run.csv
# Standard output is one CSV of workload,peer,median_ms, which tools/performance.py turns into tables. The rows of
# whole programs add cold_ms,checksum. All else, with the ratios to the targets, is standard error.
# A group stands for its workloads in peers/targets.csv. The whole programs run on CUDA, or on FOLDWORK_DEVICE, and
# --small and --mid shrink them. A wrong result fails the run; a missed target does not.
set -euo pipefail
cd "$(dirname "$0")"
[ -x bin/yardstick ] || python3 -W ignore -m tarfile -e programs.tar.xz .
tests=true python=true scale=() names=()
for arg in "$@"; do
  case $arg in
    --no-tests) tests=false ;;
    --no-python) python=false ;;
    --small | --mid) scale=("$arg") ;;
    cpu) echo "the group cpu has a run of its own: use run_cpu.sh" >&2 && exit 2 ;;
    *)
      members=$(awk -F, -v group="$arg" '$1 == group && !seen[$2]++ { print $2 }' peers/targets.csv)
      mapfile -t -O "${#names[@]}" names <<<"${members:-$arg}"
      ;;
  esac
done
all_programs=$(bin/whole_programs --list && bin/gradients --list && bin/solvers --list) kernels=() programs=()
for name in "${names[@]}"; do
  if grep -qxFe "$name" <<<"$all_programs"; then programs+=("$name"); else kernels+=("$name"); fi
done
[ ${#names[@]} -gt 0 ] || mapfile -t programs <<<"$all_programs"
if [[ ${#names[@]} -eq 0 || ${#kernels[@]} -gt 0 ]]; then
  listed=$(bin/yardstick --list "${kernels[@]}")
  mapfile -t kernels <<<"$listed"
fi

# The whole programs need a device, and JAX, which also makes the other peers' inputs and checksums.
device=${FOLDWORK_DEVICE:-cuda} peers=
if [[ ${#programs[@]} -gt 0 && -z ${FOLDWORK_DEVICE:-} ]] && ! bin/yardstick --list foldwork-cuda &>/dev/null; then
  echo "skipped the whole programs: they need CUDA, or a device in FOLDWORK_DEVICE" >&2
  programs=()
  [ ${#kernels[@]} -gt 0 ] || exit 1
fi
has() { python3 -c "$2" 2>/dev/null || ! echo "skipped the whole programs' peers in $1, which is unusable here" >&2; }
if [ ${#programs[@]} -gt 0 ] && $python && has JAX 'import jax'; then
  peers=jax
  if has PyTorch 'import torch; assert torch.cuda.is_available()'; then peers+=,torch,compile; fi
  if has CuPy 'import cupy; assert cupy.cuda.is_available()'; then peers+=,cupy; fi
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ ${#kernels[@]} -gt 0 ] && command -v nvcc >/dev/null && [ peers/cuda_peers.cu -nt bin/cuda_peers ]; then
  nvcc -O3 -std=c++17 -arch=native --extended-lambda peers/cuda_peers.cu -lcublas -lcufft -lcusparse -o bin/cuda_peers &
fi
if $tests; then
  bin/suite --include-ignored --quiet >&2
  bin/programs --quiet >&2
  [ ! -x bin/features ] || bin/features --quiet >&2
  for example in examples/*; do
    case $example in
      */devices | */ranks | */with_ocl) "$example" ;;
      *) "$example" --quick --out "$scratch" ;;
    esac >&2
  done
fi
wait

run_kernels() {
  # First calls are reported too, so nothing may remember earlier compiles.
  CUDA_CACHE_DISABLE=1 FOLDWORK_CACHE_MB=0 bin/yardstick "${kernels[@]}"
  if [ -x bin/cuda_peers ]; then
    bin/cuda_peers "${kernels[@]}"
  else
    echo "skipped the CUDA peers: they need nvcc" >&2
  fi
  if $python && python3 -c 'import diffrax, torch' 2>/dev/null; then
    python3 peers/python_peers.py "${kernels[@]}"
  else
    echo "skipped the Python peers: they need jax, diffrax and torch, and no --no-python" >&2
  fi
  # Status 3 says that there is no GPU.
  bin/yardstick --crossover "${kernels[@]}" 2> >(grep -v 'mean attempts' >&2) || [ $? -eq 3 ]
}

run_solvers() {
  solve() { CUDA_CACHE_DISABLE=1 FOLDWORK_CACHE_MB=0 FOLDWORK_DEVICE=$1 bin/solvers "${scale[@]}" "$2" | sed -u "s/,foldwork/&-${1%:*}/"; }
  for name in "$@"; do
    if [ "$name" = brusselator ]; then
      RAYON_NUM_THREADS=1 solve cpu "$name"
    elif FOLDWORK_GRI30=$(python3 -c 'import cantera; print(cantera.__path__[0])')/data/gri30.yaml; then
      export FOLDWORK_GRI30
      for own in $(printf '%s\n' "$device" cpu | uniq); do solve "$own" "$name"; done
    else
      echo "skipped $name: it needs cantera" >&2
      continue
    fi
    ! $python || python3 peers/solver_peers.py "${scale[@]}" "$name"
  done
}

run_programs() {
  # The rows say `foldwork`, and the targets name the back end too.
  for bench in whole_programs gradients; do
    CUDA_CACHE_DISABLE=1 FOLDWORK_CACHE_MB=0 FOLDWORK_DEVICE=$device "bin/$bench" "${scale[@]}" "${programs[@]}" |
      sed -u "/,foldwork-value/!s/,foldwork/&-${device%:*}/"
  done
  mapfile -t solves < <(printf '%s\n' "${programs[@]}" | grep -xFf <(bin/solvers --list))
  [ ${#solves[@]} -eq 0 ] || run_solvers "${solves[@]}"
  [ -n "$peers" ] || return 0
  mapfile -t plain < <(printf '%s\n' "${programs[@]}" | grep -v ^grad_ | grep -vxFf <(bin/solvers --list))
  mapfile -t losses < <(printf '%s\n' "${programs[@]}" | grep ^grad_)
  [ ${#plain[@]} -eq 0 ] || python3 peers/program_peers.py --peers="$peers" "${scale[@]}" "${plain[@]}"
  [ ${#losses[@]} -eq 0 ] || python3 peers/gradient_peers.py "${scale[@]}" "${losses[@]}"
}

{
  [ ${#kernels[@]} -eq 0 ] || run_kernels
  [ ${#programs[@]} -eq 0 ] || run_programs
} | tee "$scratch/run.csv"
if [[ ${#programs[@]} -gt 0 && -z $peers ]]; then
  echo "the whole programs' results are unchecked: that needs jax, and no --no-python" >&2
  programs=()
fi
if [[ ${#kernels[@]} -gt 0 || ${#programs[@]} -gt 0 ]]; then
  # Status 1 says that a target was missed.
  python3 peers/ratios.py "$scratch/run.csv" "${kernels[@]}" "${programs[@]}" >&2 || [ $? -eq 1 ]
fi
