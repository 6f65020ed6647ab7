"""Prints integrals with their true values, and how SciPy's `quad` does on them, for the tests.

    python3 tools/quadrature_reference.py > tests/data/quadrature_reference.csv

With a number, it draws that many random problems of each kind instead, and a second one sets the relative tolerance. The
tests read such a file from FOLDWORK_TEST_INTEGRALS. With `rule`, it prints the tables of Gauss and Kronrod, whose
degrees it checks. Needs mpmath and SciPy.
"""

import math
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import mpmath
import numpy as np
from mpmath import mp, mpf
from scipy.integrate import quad

mp.dps = 60
INF, NAN = math.inf, math.nan
# As many as Foldwork has by default.
INTERVALS = 100


def gauss_kronrod() -> tuple[list[mpf], list[mpf], list[mpf]]:
    """The 21 nodes on the unit interval, their weights, and those of Gauss's 10."""
    legendre = mpmath.taylor(lambda x: mpmath.legendre(10, x), 0, 10)

    def moment(power: int) -> mpf:
        return sum(2 * c / (i + power + 1) for i, c in enumerate(legendre) if (i + power) % 2 == 0)

    def roots(polynomial: list[mpf]) -> list[mpf]:
        return sorted((1 + x.real) / 2 for x in mpmath.polyroots(polynomial[::-1], maxsteps=500, extraprec=300))

    def weights(nodes: list[mpf], degree: int) -> list[mpf]:
        powers = range(len(nodes))
        found = list(mpmath.lu_solve([[x**k for x in nodes] for k in powers], [1 / mpf(k + 1) for k in powers]))
        misses = [abs(mpmath.fdot(found, [x**k for x in nodes]) - 1 / mpf(k + 1)) for k in range(degree + 2)]
        assert max(misses[:-1]) < 1e-40 < misses[-1]
        return found

    # Stieltjes's polynomial is odd, and orthogonal to all lower ones with Legendre's as the weight.
    odd = range(1, 11, 2)
    stieltjes = [mpf(0)] * 11 + [mpf(1)]
    stieltjes[1:11:2] = mpmath.lu_solve([[moment(i + j) for j in odd] for i in odd], [-moment(i + 11) for i in odd])
    nodes = sorted(roots(legendre) + roots(stieltjes))
    return nodes, weights(nodes, 31), weights(roots(legendre), 19)


@dataclass
class Family:
    """An integrand of x, p and q, and its integral from a to b. Some ignore the limits, and have only one range."""

    f: Callable[[float, float, float], float]
    integral: Callable[[mpf, mpf, mpf, mpf], mpf]


def between(antiderivative: Callable[[mpf, mpf, mpf], mpf]) -> Callable[[mpf, mpf, mpf, mpf], mpf]:
    return lambda a, b, p, q: antiderivative(b, p, q) - antiderivative(a, p, q)


def bell(x: mpf, p: mpf, q: mpf) -> mpf:
    return q * mpmath.sqrt(mpmath.pi) / 2 * mpmath.erf((x - p) / q)


FAMILIES = {
    "lorentz": Family(
        lambda x, p, q: 1 / (1 + ((x - p) / q) ** 2), between(lambda x, p, q: q * mpmath.atan((x - p) / q))
    ),
    "gauss": Family(lambda x, p, q: np.exp(-(((x - p) / q) ** 2)), between(bell)),
    "bump": Family(
        lambda x, p, q: x + np.exp(-(((x - p) / q) ** 2)), between(lambda x, p, q: x * x / 2 + bell(x, p, q))
    ),
    "power": Family(
        lambda x, p, q: abs(x - q) ** p, between(lambda x, p, q: mpmath.sign(x - q) * abs(x - q) ** (p + 1) / (p + 1))
    ),
    "beta": Family(lambda x, p, q: x**p * (1 - x) ** q, lambda a, b, p, q: mpmath.beta(p + 1, q + 1)),
    "log": Family(
        lambda x, p, q: x**p * (-np.log(x)) ** q, lambda a, b, p, q: mpmath.gamma(q + 1) / (p + 1) ** (q + 1)
    ),
    "circle": Family(lambda x, p, q: (1 - x * x) ** p, lambda a, b, p, q: mpmath.beta(0.5, p + 1)),
    "gamma": Family(lambda x, p, q: x**p * np.exp(-q * x), lambda a, b, p, q: mpmath.gamma(p + 1) / q ** (p + 1)),
    "student": Family(lambda x, p, q: (1 + (x - q) ** 2) ** p, lambda a, b, p, q: mpmath.beta(0.5, -p - 0.5)),
    "jump": Family(lambda x, p, q: np.exp(x) + q * (x > p), between(lambda x, p, q: mpmath.exp(x) + q * max(x - p, 0))),
    "wave": Family(
        lambda x, p, q: np.exp(-q * x) * np.cos(p * x),
        between(lambda x, p, q: 0 if x == INF else (mpmath.exp((1j * p - q) * x) / (1j * p - q)).real),
    ),
}


@dataclass
class Problem:
    kind: str
    family: str
    p: float
    q: float
    a: float = 0.0
    b: float = 1.0
    point: float = NAN


def chosen() -> Iterator[Problem]:
    for width in [1e-1, 1e-2, 1e-3, 1e-4, 1e-6]:
        yield from (Problem("peak", family, 0.3, width) for family in ["lorentz", "gauss", "bump"])
    for width in [1e-3, 1e-6]:
        yield from (Problem("marked peak", family, 0.3, width, point=0.3) for family in ["lorentz", "gauss", "bump"])
    yield from (
        Problem("peak", "gauss", 0.0, 1.0, a, b) for a, b in [(-1e4, 1e4), (0.0, 1e5), (-INF, INF), (-INF, 38.0)]
    )
    yield from (Problem("peak", "gauss", place, 1.0, -INF, INF) for place in [5.0, 30.0])
    yield from (Problem("singular end", "power", p, q) for p in [-0.99, -0.9, -0.5, -0.1, 0.5] for q in [0.0, 1.0])
    yield from (Problem("singular end", "power", -0.5, q, q, q + 1) for q in [-3.7, 100.0])
    yield from (
        Problem("singular end", "beta", p, q) for p, q in [(-0.5, -0.5), (-0.9, 0.3), (0.5, -0.8), (-0.7, -0.6)]
    )
    yield from (Problem("singular end", "log", p, q) for p in [-0.9, -0.5, 0.0] for q in [1.0, 2.0])
    yield from (Problem("singular end", "circle", p, 0.0, -1.0) for p in [-0.5, 0.5])
    yield from (Problem("singular break", "power", p, 0.3, point=0.3) for p in [-0.9, -0.5, 0.5])
    yield from (Problem("nearly singular", "power", -0.5, q) for q in [-1e-4, -1e-8, -1e-12])
    yield from (Problem("tail", "power", p, 0.0, 1.0, INF) for p in [-1.01, -1.1, -1.5, -2.0])
    yield from (Problem("tail", "power", -1.5, 0.0, a, b) for a, b in [(-INF, -2.0), (1e6, INF)])
    yield from (Problem("tail", "gamma", p, q, b=INF) for p, q in [(-0.9, 1.0), (-0.5, 1e-3), (4.0, 1.0), (0.0, 1e4)])
    yield from (Problem("tail", "student", p, q, -INF, INF) for p, q in [(-0.6, 0.0), (-1.0, 10.0)])
    yield from (Problem("jump", "jump", p, 1.0) for p in [0.3, 0.501, 0.999])
    yield Problem("jump", "jump", 0.3, 1.0, point=0.3)
    yield from (Problem("kink", "power", p, 0.3) for p in [0.5, 1.0])
    yield from (Problem("wave", "wave", p, q, b=b) for p, q, b in [(1.0, 0.0, 1.0), (200.0, 1.0, 1.0), (3.0, 1.0, INF)])


def drawn(count: int) -> Iterator[Problem]:
    uniform = random.Random(1).uniform
    for _ in range(count):
        place, width = uniform(0, 1), 10 ** uniform(-5, -1)
        p, q, far = uniform(-0.98, 1), uniform(-0.98, 1), uniform(-10, 10)
        yield from (
            Problem(f"peak {family}", family, place, width, -uniform(0, 0.1), uniform(1, 1.1))
            for family in ["lorentz", "gauss", "bump"]
        )
        yield Problem("marked peak", "bump", place, width, point=place)
        yield Problem("singular end", "power", p, far, far, far + 10 ** uniform(-1, 1))
        yield Problem("singular ends", "beta", p, q)
        yield Problem("singular circle", "circle", p, 0.0, -1.0)
        yield Problem("singular log", "log", p, float(int(uniform(1, 4))))
        yield Problem("singular root of log", "log", p, uniform(-0.5, 2))
        yield Problem("singular break", "power", p, place, point=place)
        yield Problem("singular inside", "power", p, place)
        yield Problem("nearly singular", "power", p, -(10 ** uniform(-14, -2)))
        yield Problem("tail power", "power", uniform(-3, -1.02), -(10 ** uniform(-2, 3)), b=INF)
        yield Problem("tail gamma", "gamma", uniform(-0.98, 5), 10 ** uniform(-3, 3), b=INF)
        yield Problem("tail student", "student", uniform(-3, -0.52), far, -INF, INF)
        yield Problem("jump", "jump", place, 10 ** uniform(-6, 1))
        yield Problem("wave", "wave", 10 ** uniform(0, 2.7), uniform(0, 3))
        yield Problem("wave tail", "wave", uniform(0, 10), uniform(0.5, 3), b=INF)


def row(problem: Problem, rtol: float) -> str:
    family, p, q, a, b = FAMILIES[problem.family], problem.p, problem.q, problem.a, problem.b
    truth = family.integral(*map(mpf, [a, b, p, q]))
    points = None if math.isnan(problem.point) else [problem.point]
    with np.errstate(all="ignore"):
        value, error, work, *complaint = quad(
            lambda x: family.f(np.float64(x), p, q),
            a,
            b,
            epsabs=0,
            epsrel=rtol,
            limit=INTERVALS,
            points=points,
            full_output=1,
        )
    scipy = [f"{float(abs(value - truth)):.2e}", f"{error:.2e}", work["neval"], int(not complaint)]
    return ",".join(map(str, [problem.kind, problem.family, p, q, a, b, problem.point, rtol, float(truth), *scipy]))


def main() -> None:
    if sys.argv[1:] == ["rule"]:
        for table in gauss_kronrod():
            print([float(x) for x in table[: (len(table) + 1) // 2]])
        return
    rtol = float(sys.argv[2]) if len(sys.argv) > 2 else 1e-8
    print("kind,family,p,q,a,b,break,rtol,truth,scipy_error,scipy_estimate,scipy_evaluations,scipy_success")
    for problem in drawn(int(sys.argv[1])) if len(sys.argv) > 1 else chosen():
        print(row(problem, rtol))


if __name__ == "__main__":
    main()
