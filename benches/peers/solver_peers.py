"""The peers of the group `solvers`: Cantera (pip install cantera) on every core, and SciPy's BDF on one.

    python3 solver_peers.py [--small] [WORKLOAD...]

Each row is `workload,peer,ms,cold_ms` and the results that WORKLOADS.md lists.
"""

import multiprocessing
import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy
import scipy.integrate
import scipy.sparse

SMALL = "--small" in sys.argv


def load():
    global cantera, GAS
    import cantera

    GAS = cantera.Solution("gri30.yaml")


def ignite(temperature):
    """The time at which the gas is 400 K hotter, and its last temperature."""
    GAS.TPX = temperature, cantera.one_atm, "CH4:1, O2:2, N2:7.52"
    reactor = cantera.IdealGasConstPressureReactor(GAS, clone=False)
    network = cantera.ReactorNet([reactor])
    network.rtol, network.atol = 1e-6, 1e-12
    before, delay = (0.0, temperature), None
    while delay is None and network.time < 0.05:
        after = network.step(), reactor.T
        if after[1] >= temperature + 400:
            delay = numpy.interp(temperature + 400, [before[1], after[1]], [before[0], after[0]])
        before = after
    network.advance(max(0.05, network.time))
    return delay, reactor.T


def ignition():
    load()
    temperatures = numpy.linspace(1300, 1900, 64 if SMALL else 2048)
    with multiprocessing.Pool(len(os.sched_getaffinity(0)), load) as pool:
        pool.map(ignite, temperatures[:: len(temperatures) // 16])
        start = time.perf_counter()
        results = pool.map(ignite, temperatures, chunksize=4)
        each = (time.perf_counter() - start) * 1e6 / len(temperatures)
    print(f"ignition,cantera,{each:.1f},", *(f"{x:.8e}" for x in results[0] + results[-1]), sep=",")


def brusselator():
    side = 16 if SMALL else 64
    cells = side * side
    x = numpy.arange(side) / side
    hump = (x - x * x) ** 1.5
    start = numpy.concatenate([22 * numpy.repeat(hump, side), 27 * numpy.tile(hump, side)])
    one = scipy.sparse.identity(side, format="csr")
    shift = one[numpy.roll(numpy.arange(side), 1)]
    line = 10.0 * cells * (shift + shift.T - 2 * one)
    spread = (scipy.sparse.kron(line, one) + scipy.sparse.kron(one, line)).tocsr()
    spread.eliminate_zeros()

    def slope(_t, state):
        u, v = state[:cells], state[cells:]
        return numpy.concatenate([1 + u * u * v - 4.4 * u + spread @ u, 3.4 * u - u * u * v + spread @ v])

    own = scipy.sparse.identity(cells)
    sparsity = scipy.sparse.bmat([[abs(spread), own], [own, abs(spread)]])
    times = []
    for _ in range(2):
        began = time.perf_counter()
        found = scipy.integrate.solve_ivp(
            slope, (0, 11.5), start, "BDF", t_eval=[11.5], rtol=1e-5, atol=1e-5, jac_sparsity=sparsity
        )
        times.append((time.perf_counter() - began) * 1e3)

    # By t = 0.1 diffusion has made the fields uniform to rounding, so from there two numbers give the exact solution.
    early = scipy.integrate.solve_ivp(
        slope, (0, 0.1), start, "BDF", t_eval=[0.1], rtol=1e-9, atol=1e-9, jac_sparsity=sparsity
    )
    exact = scipy.integrate.solve_ivp(
        lambda _t, y: [1 + y[0] ** 2 * y[1] - 4.4 * y[0], 3.4 * y[0] - y[0] ** 2 * y[1]],
        (0.1, 11.5),
        early.y.reshape(2, cells).mean(axis=1),
        "DOP853",
        rtol=1e-12,
        atol=1e-12,
    ).y[:, -1]
    error = abs(found.y.reshape(2, cells) - exact[:, None]).max()
    print(f"brusselator,scipy,{min(times):.1f},{times[0]:.1f},{error:.8e},{exact[0]:.8e},{exact[1]:.8e}")


if __name__ == "__main__":
    for workload in (ignition, brusselator):
        if workload.__name__ in sys.argv or not set(sys.argv[1:]) - {"--small", "--mid"}:
            workload()
