"""Prints high-precision values of the special functions and their derivatives, for the tests.

    python3 tools/special_reference.py > tests/data/special_reference.csv

An argument says how many points to draw from each range, for a denser sample than the default of 8.
Needs mpmath, NumPy and SciPy. The columns are:

    function, bits  which function, and 32 or 64
    by              the positions of the arguments to differentiate by, if any
    arguments       with spaces between
    high, low       the true value is their sum
    size            if it is greater than the value, the error is relative to this
    scipy           SciPy's error in ULP
"""

import itertools
import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import mpmath
import numpy as np
from mpmath import exp, log, loggamma, mp, mpf, workprec
from scipy import special

mp.prec = 100
rng = random.Random(1)
COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 8

Point = tuple[float, ...]
Tails = tuple[mpf, mpf]


@dataclass
class Format:
    bits: int
    digits: int
    # The exponents of the least normal number, and of the first that overflows.
    least: int
    most: int

    def typed(self, x: float) -> np.floating:
        with np.errstate(over="ignore"):
            return np.float32(x) if self.bits == 32 else np.float64(x)

    def pick(self, single: float, double: float) -> float:
        return single if self.bits == 32 else double


def even(low: float, high: float) -> list[float]:
    return [rng.uniform(low, high) for _ in range(COUNT)]


def binades(low: int, high: int) -> list[float]:
    return [math.ldexp(rng.uniform(0.5, 1), rng.randint(low, high)) for _ in range(COUNT)]


def either_sign(numbers: list[float]) -> list[float]:
    return [rng.choice([-1, 1]) * x for x in numbers]


def beside(places: Sequence[float], f: Format) -> list[float]:
    return [rng.choice(places) * (1 + x) for x in either_sign(binades(1 - f.digits, -3))]


def quadrature(decay: Callable[[mpf], mpf], width: mpf, extra: int) -> mpf:
    """The integral of e^-decay from 0 on, where `decay` takes `extra` bits and is negligible after 256 widths."""

    def integrand(u: mpf) -> mpf:
        with workprec(mp.prec + extra):
            level = decay(u * width)
        return exp(-level)

    return width * mpmath.quad(integrand, [0, 4, 16, 64, 256], method="gauss-legendre")


def guard_bits(*shapes: mpf) -> int:
    return 30 + max(0, *(int(mpmath.mag(shape)) for shape in shapes))


def with_complement(lower: Callable[[], mpf], extra: int) -> Tails:
    """Raises the precision until the complement has enough too."""
    for more in (60, 300, 1300, 2600):
        with workprec(mp.prec + extra + more):
            value = lower()
            if 1 - value > mpf(2) ** -more:
                break
    return value, mpmath.fsub(1, value, exact=True)


def ordered(smaller: mpf, is_lower: bool) -> Tails:
    return (smaller, 1 - smaller) if is_lower else (1 - smaller, smaller)


def gamma_tails(a: mpf, x: mpf) -> Tails:
    def ln_front() -> mpf:
        return a * log(x) - x - loggamma(a)

    extra = guard_bits(a, x)
    with workprec(mp.prec + extra):
        ln, sign = ln_front(), 1 if x > a else -1
    if ln < -1700:
        return ordered(mpf(0), x < a)
    if a < 3000:
        return with_complement(lambda: exp(ln_front()) / a * mpmath.hyp1f1(1, a + 1, x, maxterms=10**6), extra)
    width = 1 / (abs(x - a) + mpmath.sqrt(x))
    return ordered(exp(ln) * quadrature(lambda t: x * mpmath.expm1(sign * t) - sign * a * t, width, extra), sign < 0)


def beta_tails(a: mpf, b: mpf, x: mpf) -> Tails:
    if x > 0.5:
        return beta_tails(b, a, mpmath.fsub(1, x, exact=True))[::-1]

    def ln_front() -> mpf:
        return a * log(x) + b * mpmath.log1p(-x) + loggamma(a + b) - loggamma(a) - loggamma(b)

    def series() -> mpf:
        """DLMF 8.17.8, in fixed point."""
        bits = mp.prec + 20
        top, bottom, step = (int(mpmath.ldexp(v, bits)) for v in ((a + b) * x, a + 1, x))
        total, term = 0, 1 << bits
        while term:
            total, term, top, bottom = total + term, term * top // bottom, top + step, bottom + (1 << bits)
        return exp(ln_front()) / a * mpmath.ldexp(total, -bits)

    extra = guard_bits(a, b)
    with workprec(mp.prec + 2 * extra):
        ln, excess = ln_front(), (a + b) * x - a
    if ln < -1700:
        return ordered(mpf(0), excess < 0)
    if (a + b) * x < 3000:
        return with_complement(series, extra)
    sign, width = 1 if excess > 0 else -1, 1 / (abs(excess) + mpmath.sqrt((a + b) * x * (1 - x)))
    tail = quadrature(lambda t: (a + b) * mpmath.log1p(x * mpmath.expm1(sign * t)) - sign * a * t, width, extra)
    return ordered(exp(ln) * tail, sign < 0)


FUNCTIONS: dict[str, tuple[Callable[..., mpf], Callable[..., float]]] = {
    "ln_gamma": (lambda x: loggamma(x).real, special.gammaln),
    "gamma": (mpmath.gamma, special.gamma),
    "digamma": (lambda x: mpmath.digamma(x) if x > 0 else reflected_digamma(x), special.digamma),
    "erfc": (mpmath.erfc, special.erfc),
    "erf_inv": (mpmath.erfinv, special.erfinv),
    "bessel_j0": (lambda x: mpmath.besselj(0, x), special.j0),
    "bessel_j1": (lambda x: mpmath.besselj(1, x), special.j1),
    "bessel_i0": (lambda x: mpmath.besseli(0, x), special.i0),
    "bessel_i1": (lambda x: mpmath.besseli(1, x), special.i1),
    "gamma_p": (lambda a, x: gamma_tails(a, x)[0], special.gammainc),
    "gamma_q": (lambda a, x: gamma_tails(a, x)[1], special.gammaincc),
    "beta_inc": (lambda a, b, x: beta_tails(a, b, x)[0], special.betainc),
}


def reflected_digamma(x: mpf) -> mpf:
    return mpmath.digamma(1 - x) - mpmath.pi * mpmath.cospi(x) / mpmath.sinpi(x)


def size_near_zeros(name: str, x: float) -> float:
    if name == "ln_gamma" and x < -2:
        return 1
    if name == "digamma":
        return 1 if x < 0 else 1 / 16
    if name in ("bessel_j0", "bessel_j1") and abs(x) > 2:
        return float(f"{math.sqrt(2 / math.pi / abs(x)):.3g}")
    return 0


def unary_points(name: str, f: Format) -> list[float]:
    small = either_sign(binades(f.least - f.digits + 2, f.least + 2) + binades(f.least, -30) + binades(-30, 0))
    huge = binades(5, 30) + binades(30, f.most - 1)
    if name == "erfc":
        return small + even(-6, 0) + even(0, 2) + even(2, f.pick(9, 26)) + even(f.pick(9, 26), f.pick(10.2, 27.3))
    if name == "erf_inv":
        return small + even(-1, 1) + even(0.97, 1) + [1 - x for x in binades(1 - f.digits, -1)] + [1 - 2.0**-f.digits]
    if name.startswith("bessel_j"):
        zeros = [float(mpmath.besseljzero(int(name[-1]), k)) for k in (1, 2, 3, 10, 100)]
        return small + even(-4, 4) + even(3, 9) + even(-60, 60) + either_sign(huge) + beside(zeros, f)
    if name.startswith("bessel_i"):
        top = f.pick(91.9, 713.98)
        return small + even(-8, 8) + even(6, 12) + even(-top, top) + even(top - 5, top + 0.5)
    top = f.pick(35.04, 171.62)
    points = small + even(0, 3) + even(-5, 0) + even(2, 12) + even(-top, top) + beside(range(-20, 0), f)
    if name == "gamma":
        return points + even(top - 1, top + 0.1) + even(-top - 13, -top + 3) + beside([-int(top) - 5], f)
    points += huge + [-x for x in binades(3, f.digits - 2)]
    if name == "ln_gamma":
        zeros = [-2.4570247382208006, -2.7476826467274127, -3.14358088834998, -3.955294284858598, -6.001385294453155]
        return points + beside([1, 2], f) + beside(zeros, f) + binades(f.most - 11, f.most - 5)
    zeros = [-n + math.atan(math.pi / math.log(n + 0.125)) / math.pi for n in (1, 2, 10, 1000, 10**5, 10**6)]
    return points + beside([1.4616321449683622], f) + [rng.choice(zeros) + x for x in even(-0.01, 0.01)]


def deviations(f: Format) -> list[float]:
    return [rng.choice([0.1, 2, f.pick(14, 38)]) * z for z in even(-1, 1)]


def gamma_points(f: Format) -> Iterator[Point]:
    bottom, reach = f.least - f.digits + 2, f.pick(100, 740)
    for shapes in (binades(bottom, f.least), binades(f.least, -20), binades(-20, 0), even(0, 1), even(1, 10)):
        for points in (binades(bottom, -10), binades(-10, 3), even(0, reach)):
            yield from zip(rng.sample(shapes, COUNT), points[: (COUNT + 1) // 2])
    yield from zip(even(0, 1.5), even(0, 1.5))
    yield from zip(even(0, 12), even(0, 12))
    yield from zip(even(5, reach / 4), even(0, reach))
    for shapes in (binades(3, 10), binades(10, 30), binades(20, 2 * f.digits + 8)):
        yield from ((a, a * math.exp(z / math.sqrt(a))) for a, z in zip(shapes, deviations(f)))
    yield from ((a, a) for a in binades(0, f.most - 1) + [1.99 * 2.0 ** (f.most - 1)])
    yield from zip(binades(bottom, f.most - 1), binades(bottom, f.most - 1))


def beta_points(f: Format) -> Iterator[Point]:
    bottom = f.least - f.digits + 2
    kinds: list[Callable[[], list[float]]] = [
        lambda: binades(bottom, -12),
        lambda: binades(-12, 0),
        lambda: even(0, 10),
        lambda: binades(3, 14),
        lambda: binades(14, 2 * f.digits),
        lambda: binades(2 * f.digits, f.most - 1),
    ]
    for of_a, of_b in itertools.product(kinds, repeat=2):
        for a, b, z in zip(of_a(), of_b(), deviations(f)):
            spread = math.sqrt(1 / max(a, 1) + 1 / max(b, 1))
            logit = math.log(max(a, 1)) - math.log(max(b, 1)) + z * spread
            anywhere = rng.choice([rng.random(), 2 ** rng.uniform(bottom, 0), 1 - 2 ** rng.uniform(-f.digits, 0)])
            yield a, b, anywhere if rng.random() < 0.5 and max(a, b) < 1e4 else float(1 / (1 + exp(-logit)))
    for top in (1, 3, 30):
        yield from zip(even(0, top), even(0, top), even(0, 1))
    yield from ((a, 3 * a, 0.25) for a in (2.0 ** rng.randint(0, f.most - 3) for _ in range(COUNT)))
    yield 1.5 * 2.0 ** (f.most - 1), 1.5 * 2.0 ** (f.most - 1), 0.5


def is_inside(name: str, point: Point) -> bool:
    x = point[-1]
    if not all(map(math.isfinite, point)):
        return False
    if len(point) > 1:
        return min(point) > 0 and (name != "beta_inc" or x < 1)
    return abs(x) < 1 if name == "erf_inv" else "gamma" not in name or x > 0 or x != round(x)


def ulps(got: float, value: mpf, size: float, f: Format) -> float:
    nearest = float(f.typed(float(value)))
    if not (math.isfinite(got) and math.isfinite(nearest)):
        return 0 if got == nearest else math.inf
    exponent = math.frexp(max(abs(float(value)), size, 2.0**f.least))[1]
    return float(abs(got - value) / mpf(2) ** (exponent - f.digits))


def show_value(name: str, point: Point, f: Format) -> None:
    typed = [f.typed(x) for x in point]
    point = tuple(map(float, typed))
    if not is_inside(name, point):
        return
    function, peer = FUNCTIONS[name]
    value, size = function(*map(mpf, point)), size_near_zeros(name, point[-1])
    error = ulps(float(peer(*typed)), value, size, f)
    low = float(value - float(value)) if math.isfinite(float(value)) else 0
    words = f"{float(value):.11g},0" if f.bits == 32 else f"{float(value)!r},{low:.3g}"
    print(f"{name},{f.bits},,{' '.join(map(str, typed))},{words},{size},{error:.3g}")


def scales(point: Sequence[mpf]) -> list[mpf]:
    """How far each argument moves before a distribution function changes much."""
    *shapes, x = point
    sharpness = mpmath.sqrt(1 + min(shapes))
    of_shapes = [max(shape, min(1, sum(shapes)) if len(shapes) == 2 else 1) / sharpness for shape in shapes]
    return [*of_shapes, (min(x, 1 - x) if len(shapes) == 2 else x) / sharpness]


def difference(function: Callable[..., mpf], point: Sequence[mpf], by: Sequence[int], steps: Sequence[mpf]) -> mpf:
    if not by:
        return function(*point)
    moved = [mpmath.fadd(x, steps[k], exact=True) if k == by[0] else x for k, x in enumerate(point)]
    return (difference(function, moved, by[1:], steps) - difference(function, point, by[1:], steps)) / steps[by[0]]


def show_derivatives(name: str, point: Point, f: Format) -> None:
    typed = [f.typed(x) for x in point]
    at, function, size = [mpf(float(x)) for x in typed], FUNCTIONS[name][0], mpf(0)
    known: dict[tuple[mpf, ...], mpf] = {}
    lengths, sign, precision = [mpf(2) ** -60], 1, 600
    if len(at) > 1:
        tails: Callable[..., Tails] = beta_tails if name == "beta_inc" else gamma_tails
        lengths, both = scales(at), tails(*at)
        # Where all the shapes are tiny, the function hardly moves with the point.
        precision = 260 + max(0, -int(mpmath.mag(sum(at[:-1]))))
        side = int(both[1] < both[0])
        sign, size = -1 if side != (name == "gamma_q") else 1, both[side]

        def function(*moved: mpf) -> mpf:
            return tails(*moved)[side]

    def remembered(*moved: mpf) -> mpf:
        return known[moved] if moved in known else known.setdefault(moved, function(*moved))

    for order in (1, 2, 3):
        for by in itertools.combinations_with_replacement(range(len(at)), order):
            if len(at) > 1 and order == 3 and len(set(by)) > 1:
                continue
            with workprec(precision):
                value = sign * difference(remembered, at, by, [length / 2**60 for length in lengths])
            # Near a zero of a derivative, only its usual size can be matched.
            usual = size / math.prod(lengths[k] for k in by) if order > 1 else 0
            if name in ("bessel_j0", "bessel_j1"):
                usual = size_near_zeros(name, point[0])
            if point == (0,):
                usual = 1e-10
            if max(abs(value), usual) < 2.0 ** (f.most - 8):
                digits, arguments = int(f.pick(8, 16)), " ".join(map(str, typed))
                words = f"{float(value):.{digits}g},0,{float(usual):.2g}"
                print(f"{name},{f.bits},{''.join(map(str, by))},{arguments},{words},0")


def derivative_points(name: str, f: Format) -> list[Point]:
    """Where a form switches or has a removable singularity, and far out. A denser sample has random points too."""
    tiny, huge = f.pick(1e-20, 1e-200), f.pick(1e9, 1e20)
    extra = range((COUNT - 8) // 4)

    def spread(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    if name == "beta_inc":
        whole: list[Point] = [(1, 1, 0.5), (2, 3, 0.4), (8, 1, 0.9375), (3, 2, 0.99), (1, 5, 1e-6), (40, 7, 0.1)]
        small: list[Point] = [(0.5, 0.5, 0.25), (0.01, 0.02, 0.3), (tiny, 2, 0.01), (3, 1e-6, 0.999), (0.25, 30, 1e-3)]
        large: list[Point] = [(2.5, huge, 3 / huge), (500, 700, 0.45), (2.0**30, 3 * 2.0**30, 0.25)]
        vast = 2.0 ** (f.most - 20)
        extreme: list[Point] = [(vast, 3 * vast, 0.25), (3, vast, 2 / vast), (tiny, 4 * tiny, 0.6), (tiny, 2, tiny)]
        return (
            whole + small + large + extreme + [(spread(1e-3, 300), spread(1e-3, 300), rng.random() ** 3) for _ in extra]
        )
    if name in ("gamma_p", "gamma_q"):
        shared: list[Point] = [(1, 1), (3, 7), (0.25, 0.125), (1e5, 99_000)]
        own: list[Point] = [(1, 1e-6), (2, 0.5), (8, 8), (7, 2), (30, 3), (huge, huge)]
        if name == "gamma_q":
            own = [
                (tiny, 0.01),
                (tiny, 3),
                (1e-3, 1e-12),
                (0.5, 0.5),
                (2, 60),
                (100, 130),
                (1 / tiny**1.5, 1 / tiny**1.5),
                (tiny, tiny),
                (2.0 ** (f.least - f.digits + 3), tiny),
            ]
        return shared + own + [(spread(1e-4, 50), spread(1e-3, 60)) for _ in extra]
    if "gamma" in name:
        fixed, reach = [-20.25, -2.999, -0.75, -0.5, 1e-3, 0.5, 1, 2, 2.5, 7, 30], 20.0
    elif name == "erfc":
        fixed, reach = [-3, -0.5, 0, 1e-9, 0.5, 2, f.pick(8.5, 25.5)], 8
    elif name == "erf_inv":
        fixed, reach = [-0.7, 0, 1e-9, 0.5, 0.9908, 0.999999], 1
    else:
        fixed, reach = [-9, -1, 0, 1e-9, 0.01, 2, 3, 4, 8, 16, 80], 30
    return [(x,) for x in fixed + [rng.uniform(-reach, reach) for _ in extra]]


print("function,bits,by,arguments,high,low,size,scipy")
for f, name in itertools.product([Format(32, 24, -126, 128), Format(64, 53, -1022, 1024)], FUNCTIONS):
    if name in ("gamma_p", "gamma_q", "beta_inc"):
        points = list(beta_points(f) if name == "beta_inc" else gamma_points(f))
    else:
        points = [(x,) for x in unary_points(name, f)]
    for point in points:
        show_value(name, point, f)
    for point in derivative_points(name, f):
        show_derivatives(name, point, f)
