"""Prints what LAPACK, SciPy and Cantera give on the problems of the solvers' tests.

    python3 tools/solver_reference.py > tests/data/solver_reference.json

Needs SciPy and Cantera.
"""

import json
from fractions import Fraction
from typing import Any

import cantera
import numpy as np
import scipy.integrate
import scipy.linalg

Entry = dict[str, Any]

MIXTURES = {
    "h2o2.yaml": ["H2:1, O2:1, AR:4", "H2:2, O2:1, N2:3.76", "H2:4, O2:1, AR:3"],
    "gri30.yaml": ["CH4:0.5, O2:2, N2:7.52", "CH4:1, O2:2, N2:7.52", "CH4:1.6, C2H6:0.2, O2:2, N2:7.52"],
    "nDodecane_Reitz.yaml": [f"c12h26:{fuel}, o2:18.5, n2:69.56" for fuel in (0.5, 1, 2)],
}
UNTIL = 1.0


def residual(matrix: Any, x: Any, b: Any) -> float:
    """The largest entry of `matrix x - b`, computed exactly."""
    rows = zip(matrix, b)
    return float(
        max(abs(sum(Fraction(a) * Fraction(own) for a, own in zip(row, x)) - Fraction(side)) for row, side in rows)
    )


def with_spectrum(rng: Any, rows: int, values: Any, is_symmetric: bool) -> Any:
    left, right = (np.linalg.qr(rng.standard_normal((size, len(values))))[0] for size in (rows, len(values)))
    matrix = left * values @ (left if is_symmetric else right).T
    return (matrix + matrix.T) / 2 if is_symmetric else matrix


def matrices() -> list[Entry]:
    """Each kind at each size, with a condition of 10, 1e6 and 1e12, and LAPACK's residual."""
    rng, found = np.random.default_rng(1), []
    for n in (3, 7, 18):
        for digits in (1, 6, 12):
            values, x = np.logspace(0, -digits, n), rng.standard_normal(n)
            general, definite = (with_spectrum(rng, n, values, is_symmetric) for is_symmetric in (False, True))
            tall = with_spectrum(rng, n + 3, values, False)
            banded = np.triu(np.tril(rng.standard_normal((n, n)), 1), -1) * np.where(np.eye(n), values, 1)
            solvers = {
                "lu": (general, scipy.linalg.lu_solve(scipy.linalg.lu_factor(general), general @ x)),
                "cholesky": (definite, scipy.linalg.cho_solve(scipy.linalg.cho_factor(definite), definite @ x)),
                "least_squares": (tall, scipy.linalg.lstsq(tall, tall @ x)[0]),
                "tridiagonal": (
                    banded,
                    scipy.linalg.lapack.dgtsv(*(np.diag(banded, k) for k in (-1, 0, 1)), banded @ x)[3],
                ),
            }
            for kind, (matrix, solution) in solvers.items():
                error = residual(matrix, solution, matrix @ x)
                found.append({"kind": kind, "rows": matrix.tolist(), "b": (matrix @ x).tolist(), "residual": error})
            mixed = with_spectrum(rng, n, values * (-1) ** np.arange(n) * (np.arange(n) != 1), True)
            own, vectors = scipy.linalg.eigh(mixed)
            error = max(residual(mixed, vector, value * vector) for value, vector in zip(own, vectors.T))
            found.append({"kind": "eigen", "rows": mixed.tolist(), "b": own.tolist(), "residual": error})
    return found


def network(n: int) -> list[float]:
    """The end of the model of `tests/suite/ode/lists.rs`."""
    k = np.arange(n)
    rates = 10.0 ** (k % 7 - 2)

    def slope(_t: float, y: Any) -> Any:
        flows = rates * y * (1 + y[(7 * k + 3) % n]) / (1 + y.sum())
        return np.roll(flows, 1) - flows

    end: list[float] = (
        scipy.integrate.solve_ivp(slope, (0, 10), (1 + k % 3) / n, "Radau", rtol=1e-11, atol=1e-14).y[:, -1].tolist()
    )
    return end


def ignition(gas: Any, mixture: str, temperature: float, pressure: float) -> Entry:
    gas.TPX = temperature, pressure, mixture
    reactor = cantera.IdealGasConstPressureReactor(gas, clone=False)
    net = cantera.ReactorNet([reactor])
    net.rtol, net.atol, net.max_steps = 1e-10, 1e-20, 10**6
    before = after = 0.0, temperature
    while after[1] < temperature + 400:
        before, after = after, (net.step(), reactor.T)
    net.advance(UNTIL)
    delay = np.interp(temperature + 400, [before[1], after[1]], [before[0], after[0]])
    return {"start": temperature, "delay": float(f"{delay:.6e}"), "end": round(reactor.T, 4)}


def ignitions() -> list[Entry]:
    found = []
    for file, mixtures in MIXTURES.items():
        gas = cantera.Solution(file, "nDodecane_IG" if "Dodecane" in file else "")
        for mixture in mixtures:
            for pressure in (cantera.one_atm, 20 * cantera.one_atm):
                gases = [ignition(gas, mixture, start, pressure) for start in (1100.0, 1300.0, 1600.0, 1900.0)]
                found.append({"file": file, "mixture": mixture, "pressure": pressure, "until": UNTIL, "gases": gases})
    return found


if __name__ == "__main__":
    sections: dict[str, list[Any]] = {"matrices": matrices(), "network": [network(200)], "ignitions": ignitions()}
    texts = (f'"{name}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for name, rows in sections.items())
    print("{" + ",\n".join(texts) + "}")
