"""Prints the constants of the special functions.

    python3 tools/special_constants.py | rustfmt > algorithms/src/special/constants.rs

Each polynomial is a Chebyshev series, cut where its terms fall below the last place. Needs mpmath.
"""

from collections.abc import Callable

import mpmath
from mpmath import cos, exp, log, mp, mpf, pi, sin, sqrt, workprec

mp.prec = 200
NODES = 64


def literals(numbers: list[mpf], bits: int) -> str:
    with workprec(bits):
        return "&" + str([float(+number) for number in numbers])


def powers(series: list[mpf], slope: mpf, offset: mpf) -> list[mpf]:
    """A Chebyshev series in `slope * v + offset` as powers of v, from the highest."""
    total = [mpf(0)] * len(series)
    before, now = [offset, slope], [mpf(1)]
    for coefficient in series:
        for k, part in enumerate(now):
            total[k] += coefficient * part
        padded = zip([0, *now], [*now, 0], [*before, 0, 0])
        before, now = now, [2 * (slope * lower + offset * same) - old for lower, same, old in padded]
    return total[::-1]


def fit(name: str, doc: str, f: Callable[[mpf], mpf], low: mpf, high: mpf, centre: float) -> None:
    middle, radius = (mpf(high) + low) / 2, (mpf(high) - low) / 2
    angles = [pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [f(middle + radius * cos(angle)) for angle in angles]
    series = [sum(v * cos(n * angle) for v, angle in zip(values, angles)) * 2 / NODES for n in range(NODES)]
    series[0] /= 2

    def cut(bits: int) -> str:
        allowed = min(map(abs, values)) / 2 ** (bits + 1)
        terms = next(n for n in range(NODES - 8) if sum(map(abs, series[n:])) < allowed)
        return literals(powers(series[:terms], 1 / radius, (centre - middle) / radius), bits)

    print(f"\n/// {doc}, for `v` from {float(low):.4g} to {float(high):.4g}.")
    print(f"pub const {name}: Polynomial = Polynomial {{ centre: {centre}, single: {cut(24)}, double: {cut(53)} }};")


def two_words(name: str, doc: str, x: mpf) -> None:
    print(f"\n/// {doc}.\npub const {name}: [f64; 2] = {[float(x), float(x - float(x))]};")


def gauss_legendre(name: str, count: int) -> None:
    def slope(x: mpf) -> mpf:
        return count * (x * mpmath.legendre(count, x) - mpmath.legendre(count - 1, x)) / (x * x - 1)

    rule = []
    for k in range(count // 2):
        x = cos(pi * (k + 0.75) / (count + 0.5))
        for _ in range(8):
            x -= mpmath.legendre(count, x) / slope(x)
        rule.append([float((1 - x) / 2), float(1 / ((1 - x * x) * slope(x) ** 2))])
    print(f"\n/// The lower half of the nodes of the Gauss-Legendre rule of {count} on [0, 1], with their weights.")
    print(f"pub const {name}: &[[f64; 2]] = &{rule};")


def binet(x: mpf) -> mpf:
    return mpmath.loggamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2


def erf_inv_of(w: mpf) -> tuple[mpf, mpf]:
    x = sqrt(-mpmath.expm1(-w))
    return x, mpmath.erfinv(x)


def hankel(n: int, x: mpf) -> tuple[mpf, mpf]:
    """P and Q of Hankel's expansion."""
    phase, j, y = x - (2 * n + 1) * pi / 4, mpmath.besselj(n, x), mpmath.bessely(n, x)
    size = sqrt(pi * x / 2)
    return size * (j * cos(phase) + y * sin(phase)), size * (y * cos(phase) - j * sin(phase))


def bessel(n: int) -> None:
    zero = mpmath.besseljzero(n, 1) ** 2
    two_words(f"J{n}_ZERO", f"The square of the first positive zero of J{n}", zero)
    doc = f"`J{n}(x) / (x^{n} (J{n}_ZERO - v))` at `x = √v`"
    fit(f"J{n}_NEAR", doc, lambda v: mpmath.besselj(n, sqrt(v)) / sqrt(v) ** n / (zero - v), 0, 16, 8.0)
    doc = f"Hankel's `P(x)` of order {n} at `x = 4 / √v`"
    fit(f"J{n}_P", doc, lambda v: hankel(n, 4 / sqrt(v))[0], 0, 1, 0.5)
    doc = f"Hankel's `x Q(x)` of order {n} at `x = 4 / √v`"
    fit(f"J{n}_Q", doc, lambda v: hankel(n, 4 / sqrt(v))[1] * 4 / sqrt(v), 0, 1, 0.5)
    doc = f"`((2 / x)^{n} I{n}(x) - 1) / v` at `x = √v`"
    fit(f"I{n}_NEAR", doc, lambda v: (mpmath.besseli(n, sqrt(v)) * (2 / sqrt(v)) ** n - 1) / v, 0, 64, 0.0)
    doc = f"`√x e^-x I{n}(x)` at `x = 8 / v`"
    fit(f"I{n}_FAR", doc, lambda v: sqrt(8 / v) * exp(-8 / v) * mpmath.besseli(n, 8 / v), 0.01, 1, 0.5)


def scaled_erfc(v: mpf) -> mpf:
    x = 1 / v - 2
    return exp(x * x) * mpmath.erfc(x) / v


def digamma_rest(v: mpf) -> mpf:
    return (-log(v) - v / 2 - mpmath.digamma(1 / v)) / v**2


def atanh_rest(v: mpf) -> mpf:
    return 2 * (mpmath.atanh(sqrt(v)) / sqrt(v) - 1 - v / 3 - v * v / 5) / v**3


print("""//! Written by `tools/special_constants.py`.
#![allow(clippy::approx_constant, reason = "these are the leading parts of longer numbers")]

use super::polynomial::Polynomial;""")
two_words("LN_2", "`ln 2`", log(2))
two_words("TWO_THIRDS", "`2 / 3`", mpf(2) / 3)
two_words("TWO_FIFTHS", "`2 / 5`", mpf(2) / 5)
two_words("STIRLING", "`(ln 2π - 1) / 2`", (log(2 * pi) - 1) / 2)
fit("ATANH", "`2 (atanh s - s - s³/3 - s⁵/5) / s⁷` at `s = √v`", atanh_rest, 0, 0.03, 0.0)
fit("EXP", "`(e^v - 1 - v) / v²`", lambda v: (mpmath.expm1(v) - v) / v**2, -1, 1, 0.0)
fit("SINE", "`sin(πr) / (πr)` at `r = √v`", lambda v: mpmath.sincpi(sqrt(v)), 0, 0.25, 0.0)
fit(
    "COTANGENT",
    "`(1 / r - π cot πr) / r` at `r = √v`",
    lambda v: 1 / v - pi / mpmath.tan(pi * sqrt(v)) / sqrt(v),
    0,
    0.25,
    0.0,
)
fit("BINET", "`x μ(x)` at `x = 1 / v`, where μ is Binet's function", lambda v: binet(1 / v) / v, 0, 1, 0.5)
fit("LN_GAMMA", "`ln Γ(2 + v) / v`", lambda v: mpmath.loggamma(2 + v) / v, -0.5, 0.5, 0.0)
fit("DIGAMMA", "`x² (ln x - 1 / (2x) - ψ(x))` at `x = 1 / v`", digamma_rest, 0, 1, 0.5)
fit("ERFC", "`(x + 2) e^(x²) erfc x` at `x = 1 / v - 2`", scaled_erfc, 1 / 30, 0.4, 0.21875)
fit("ERF_INV_NEAR", "`erf⁻¹(x) / x` where `1 - x² = e^-v`", lambda v: erf_inv_of(v)[1] / erf_inv_of(v)[0], 0, 4, 2.0)
fit("ERF_INV_FAR", "`v erf⁻¹(x)` where `1 - x² = e^(-1 / v²)`", lambda v: v * erf_inv_of(v**-2)[1], 0.165, 0.5, 0.3125)
bessel(0)
bessel(1)
gauss_legendre("GAUSS_SINGLE", 16)
gauss_legendre("GAUSS_DOUBLE", 32)
print("\n/// `B(2k) / (2k)!` from `k = 1`, where B are the Bernoulli numbers.")
bernoulli = [float(mpmath.bernoulli(k) / mpmath.factorial(k)) for k in range(2, 22, 2)]
print(f"pub const BERNOULLI: [f64; 10] = {bernoulli};")
