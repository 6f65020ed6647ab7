"""Prints the constants of the elementary functions.

    python3 tools/math_constants.py | rustfmt > core/src/math/constants.rs

The polynomials interpolate at Chebyshev nodes, which is close to the best fit. Needs mpmath.
"""

from collections.abc import Callable

from mpmath import asin, atan, atanh, cbrt, chebyfit, cos, erf, erfc, exp, log, mp, mpf, pi, sin, sqrt, workprec

mp.prec = 1400


def rounded(x: mpf, bits: int) -> mpf:
    with workprec(bits):
        return +x


def parts(x: mpf, *bits: int) -> str:
    """Splits x into a sum of numbers of the given precisions."""
    found: list[mpf] = []
    for precision in bits:
        found.append(rounded(x - sum(found), precision))
    return str([float(part) for part in found])


def fit(f: Callable[[mpf], mpf], low: mpf, high: mpf, terms: int, bits: int) -> str:
    return "&" + str([float(rounded(c, bits)) for c in chebyfit(f, [low, high], terms)])


def constants(name: str, bits: int, exponent_bits: int, terms: list[int], limits: list[int]) -> str:
    # The ranges are a little wide, because the reductions round.
    r, s2, angle2 = mpf("0.347"), mpf("0.1717") ** 2, mpf("0.791") ** 2

    def atanh_rest(z: mpf) -> mpf:
        return 2 * (atanh(sqrt(z)) / sqrt(z) - 1) / z

    def scaled_erfc(u: mpf) -> mpf:
        x = 2 * (1 + u) / (1 - u)
        return exp(x**2) * erfc(x)

    exp_limit, erf_limit, near_limit = limits
    return f"""
pub(super) const {name}: Constants = Constants {{
    exp: {fit(lambda x: (exp(x) - 1 - x) / x**2, -r, r + mpf("1e-9"), terms[0], bits)},
    atanh: {fit(atanh_rest, 0, s2, terms[1], bits)},
    atanh_tail: {fit(lambda z: (atanh_rest(z) - mpf(2) / 3) / z, 0, s2, terms[2], bits)},
    sin: {fit(lambda z: (sin(sqrt(z)) / sqrt(z) - 1) / z, 0, angle2, terms[3], bits)},
    cos: {fit(lambda z: (cos(sqrt(z)) - 1) / z, 0, angle2, terms[4], bits)},
    atan: {fit(lambda z: (atan(sqrt(z)) / sqrt(z) - 1) / z, 0, 0.25, terms[5], bits)},
    asin: {fit(lambda z: (asin(sqrt(z)) / sqrt(z) - 1) / z, 0, 0.25, terms[6], bits)},
    inverse_cbrt: {fit(lambda m: 1 / cbrt(m), sqrt(0.5), sqrt(2), terms[7], bits)},
    erf: {fit(lambda z: erf(sqrt(z)) / sqrt(z) - 1, 0, 1, terms[8], bits)},
    erfc: {fit(scaled_erfc, mpf(-1) / 3, mpf(erf_limit - 2) / (erf_limit + 2), terms[9], bits)},
    ln_2: {parts(log(2), bits - exponent_bits, bits)},
    log2_e: {parts(1 / log(2), bits, bits)},
    log10_e: {parts(1 / log(10), bits, bits)},
    cbrt_of_half_and_two: {[float(rounded(cbrt(x), bits)) for x in (0.5, 2)]},
    two_thirds: {parts(mpf(2) / 3, bits, bits)},
    half_pi: {parts(pi / 2, bits, bits, bits)},
    exp_limit: {float(exp_limit)},
    erf_limit: {float(erf_limit)},
    near_limit: {float(near_limit)},
}};"""


words = ", ".join(f"{int(2 / pi * 2 ** (64 * k)) % 2**64:#018x}" for k in range(20))
print(f"""//! Written by `tools/math_constants.py`.
#![allow(clippy::approx_constant, reason = "these are the leading parts of longer numbers")]

use super::format::Constants;
{constants("F32", 24, 8, [5, 3, 3, 3, 4, 6, 6, 6, 7, 8], [105, 4, 2**16])}
{constants("F64", 53, 11, [10, 7, 8, 6, 7, 13, 13, 6, 13, 17], [750, 6, 2**30])}

/// The integer part of 2/π and then its fraction, 64 bits at a time.
pub(super) const TWO_OVER_PI: [u64; 20] = [{words}];

/// π/4 times 2^64.
pub(super) const QUARTER_PI: u64 = {int(pi / 4 * 2**64 + 0.5):#018x};""")
