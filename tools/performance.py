#!/usr/bin/env python3
"""Print the tables of docs/performance.md from one run of a bundle, and draw its chart. It needs matplotlib."""

import argparse
import csv
import math
from collections import defaultdict
from pathlib import Path

Row = dict[str, float]
Targets = dict[tuple[str, str], tuple[str, float]]

CUDA, OPENCL, CPU = "foldwork-cuda", "foldwork-opencl", "foldwork-cpu"
GPU_PEERS = {
    "cublas": "cuBLAS",
    "cub": "CUB",
    "cufft": "cuFFT",
    "curand": "cuRAND",
    "cusparse": "cuSPARSE",
    "thrust": "Thrust",
    "jax": "JAX",
    "diffrax": "diffrax",
    "torch.compile": "torch.compile",
    **{name: f"{name} CUDA" for name in ("tuned", "textbook", "hand-written")},
    **{name: f"{name} cudaMemcpy" for name in ("pinned", "pageable")},
}
FRAMEWORKS = {"jax": "JAX", "torch": "PyTorch", "torch.compile": "torch.compile", "cupy": "CuPy"}
CPU_PEERS = {"rayon-native": "rayon", "plain": "plain Rust", "rustfft": "`rustfft`", "jax-cpu": "JAX"}
SOLVER_PEERS = {"cantera": "Cantera", "scipy": "SciPy"}
CRATES = ["gemm", "ode_solvers"]
EVERYDAY = ["standardise", "medians"]
COPIES = ["upload", "download", "round_trip", "round_trip_chunked"]
VALUE = "foldwork-value"


def number(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def size(value: float | None) -> str:
    if value is None:
        return ""
    if math.isinf(value):
        return "never"
    return f"2^{math.log2(value):.0f}" if value > 1024 else f"{value:.0f}"


def ratio(name: str, row: Row, ours: str, theirs: str, targets: Targets) -> str:
    """Our time over theirs, with its target. One that misses is bold."""
    peer, limit = targets.get((name, ours), (theirs, math.inf))
    if peer not in row:
        return ""
    found = row[ours] / row[peer]
    digits = 4 if found < 0.01 else 3 if abs(found / limit - 1) < 0.005 else 2
    text = f"**{found:.{digits}f}**" if found > limit else f"{found:.{digits}f}"
    if math.isinf(limit):
        return text
    return f"{text} ({limit:g})" if peer == theirs else f"{text} of {GPU_PEERS[peer]} ({limit:g})"


def best_peer(row: Row) -> str:
    return min((peer for peer in GPU_PEERS if peer in row), key=lambda peer: row[peer], default="")


def floor(row: Row, peaks: list[float]) -> float:
    """The least time in milliseconds, at the peak rates of memory and of arithmetic."""
    amounts = [row["bytes"], 2 * row["narrow-instructions"], 2 * row["wide-instructions"]]
    return max(amount / peak / 1e9 for amount, peak in zip(amounts, peaks, strict=True))


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    rule = [
        "---" if title in ("Workload", "Loss", "Best peer", "Peer", "Other peers", "Crates") else "--:"
        for title in columns
    ]
    print(f"\n| {' | '.join(columns)} |\n|{'|'.join(rule)}|")
    for cells in rows:
        print("|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|")


def gpu_cells(name: str, row: Row, targets: Targets, peaks: list[float]) -> list[str]:
    peer, least = best_peer(row), floor(row, peaks)
    return [
        name,
        number(row[CUDA]),
        number(row[f"{CUDA}-cold"]),
        f"{GPU_PEERS[peer]} {number(row[peer])}" if peer else "",
        ratio(name, row, CUDA, peer, targets),
        number(least) if least > 0.001 and name not in COPIES else "",
        ratio(name, row, OPENCL, CUDA, targets) if OPENCL in row else "",
        size(row.get("overtakes")),
        size(row.get("overtakes-with-copies")),
        ", ".join(f"{title} {number(row[key])}" for key, title in GPU_PEERS.items() if key in row and key != peer),
    ]


def cpu_rows(path: Path, targets: Targets) -> list[list[str]]:
    """A row for each target of the CPU, from the output of run_cpu.sh. A peer has the time of its quickest variant."""
    run: dict[str, Row] = defaultdict(dict)
    with path.open() as file:
        for name, key, value, *_ in csv.reader(file):
            own = key if key.startswith("foldwork") else key.split("/")[0]
            run[name][own] = min(float(value), run[name].get(own, math.inf))
    return [
        [
            name + ours.removeprefix(CPU),
            number(run[name][ours]),
            f"{CPU_PEERS[peer]} {number(run[name][peer])}",
            ratio(name, run[name], ours, peer, targets),
            ", ".join(f"`{crate}` {number(run[name][crate])}" for crate in CRATES if crate in run[name]),
        ]
        for (name, ours), (peer, _) in targets.items()
        if ours.startswith(CPU) and peer in CPU_PEERS
    ]


def best_framework(row: Row) -> str:
    """The quickest row of any framework. A variant is named NAME/VARIANT."""
    return min((peer for peer in row if peer.split("/")[0] in FRAMEWORKS), key=lambda peer: row[peer])


def program_cells(name: str, row: Row, targets: Targets, variant: str = "") -> list[str]:
    peer, cuda, opencl = best_framework(row), CUDA + variant, OPENCL + variant
    return [
        name,
        number(row[cuda]),
        f"{FRAMEWORKS[peer.split('/')[0]]} {number(row[peer])}",
        ratio(name, {**row, "best": row[peer]}, cuda, "best", targets),
        ratio(name, row, opencl, cuda, targets) if opencl in row else "",
    ]


def gradient_cells(name: str, rows: dict[str, Row], targets: Targets) -> list[str]:
    """`targets` holds each gradient to JAX's, and has that against our value under the name of its row."""
    row = rows[name]
    times = [row[CUDA], row["jax"], row[VALUE], rows[f"{name}_value"]["jax"]]
    over_value = ratio(name, row, CUDA, VALUE, {(name, CUDA): targets[name, VALUE]})
    return [name.removeprefix("grad_"), *map(number, times), ratio(name, row, CUDA, "jax", targets), over_value]


def solver_rows(solves: dict[str, Row], targets: Targets) -> list[list[str]]:
    return [
        [
            f"{name} on {ours.removeprefix('foldwork-')}",
            number(row[ours]),
            f"{SOLVER_PEERS[peer]} {number(row[peer])}",
            ratio(name, row, ours, peer, targets),
        ]
        for (name, ours), (peer, _) in targets.items()
        if (row := solves.get(name, {})) and ours in row and peer in row
    ]


def draw(programs: dict[str, Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    ratios = {name: row[CUDA] / row[best_framework(row)] for name, row in programs.items()}
    names = sorted(ratios, key=lambda name: ratios[name], reverse=True)
    figure, axes = plt.subplots(figsize=(8, 7), layout="constrained")
    colours = ["#1f77b4" if ratios[name] <= 1 else "#e6a157" for name in names]
    axes.barh(names, [ratios[name] - 1 for name in names], left=1, color=colours)
    axes.axvline(1, color="grey")
    axes.set(xscale="log", ylim=(-0.7, len(names) - 0.3))
    axes.set_xticks([2.0**power for power in range(-3, 3)], ["1/8", "1/4", "1/2", "1", "2", "4"])
    axes.minorticks_off()
    axes.set_xlabel("Foldwork's time over the best framework's (less is better)")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the standard output of run.sh")
    parser.add_argument("chart", type=Path, help="the picture to write")
    parser.add_argument("peaks", type=float, nargs=3, help="the GPU's TB/s, and its TFLOP/s in f32 and in f64")
    parser.add_argument("--cpu", type=Path, help="the standard output of run_cpu.sh")
    args = parser.parse_args()
    run: dict[str, Row] = defaultdict(dict)
    programs: dict[str, Row] = defaultdict(dict)
    with args.run.open() as file:
        for name, key, value, *rest in (cells for cells in csv.reader(file) if cells[2] not in ("median_ms", "")):
            (programs if rest else run)[name][key] = float(value)
    run = {name: row for name, row in run.items() if CUDA in row}
    with (Path(__file__).parents[1] / "benches/peers/targets.csv").open() as file:
        targets = {
            (row["workload"], VALUE if row["peer"] == VALUE else row["ours"]): (row["peer"], float(row["ratio"]))
            for row in csv.DictReader(file)
        }
    gradients = {name: programs.pop(name) for name in list(programs) if name.startswith("grad_")}
    rows = [gradient_cells(name, gradients, targets) for name, row in gradients.items() if CUDA in row]
    print_table(["Loss", "With gradient", "JAX", "Value", "JAX", "Over JAX (target)", "Over the value (target)"], rows)

    solves = {name: programs.pop(name) for name in list(programs) if SOLVER_PEERS.keys() & programs[name].keys()}
    print_table(["Workload", "Warm", "Peer", "Ratio (target)"], solver_rows(solves, targets))

    rows = [program_cells(name, programs.pop(name), targets) for name in EVERYDAY if name in programs]
    print_table(["Workload", "Warm", "Best peer", "Ratio (target)", "OpenCL"], rows)

    order = [name for name, ours in targets if ours == CUDA and name in programs]
    rows = [program_cells(name, programs[name], targets) for name in order]
    print_table(["Workload", "Warm", "Best peer", "Ratio (target)", "OpenCL"], rows)
    rows = [
        program_cells(name, programs[name], targets, "/evolve") for name in order if f"{CUDA}/evolve" in programs[name]
    ]
    print_table(["Workload", "With `evolve`", "Best peer", "Ratio (target)", "OpenCL"], rows)
    draw(programs, args.chart)
    columns = ["Workload", "Warm", "Cold", "Best peer", "Ratio (target)", "Floor", "OpenCL (target)"]
    rows = [gpu_cells(name, row, targets, args.peaks) for name, row in run.items()]
    print_table([*columns, "Overtakes", "With copies", "Other peers"], rows)
    if args.cpu:
        print_table(["Workload", "Warm", "Peer", "Ratio (target)", "Crates"], cpu_rows(args.cpu, targets))


if __name__ == "__main__":
    main()
