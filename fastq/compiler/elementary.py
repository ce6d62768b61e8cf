"""exp, log and their kin, as fixed sequences of IEEE operations, good to a few units in the last place."""

import math
from functools import reduce
from itertools import accumulate

import numpy as np

from fastq.compiler.lanes import Lanes, Value, fma, intrinsic, is_known, maximum, where
from fastq.compiler.shuffles import scaled

# Coefficients of 2**x on [-1/2, 1/2]: a minimax fit within 1e-7, and the Taylor series.
EXP2_SERIES = {
    "float32": [1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151264, 0.00132647291],
    "float64": list(accumulate(range(1, 14), lambda c, n: c * math.log(2) / n, initial=1.0)),
}
# Of atanh(s) / s in s², for s² up to 0.03.
ATANH_SERIES = {
    dtype: [1 / (2 * n + 1) for n in range(terms)] for dtype, terms in [("float32", 5), ("float64", 11)]
}
LOG2_E, LOG2_E_REST = 1 / math.log(2), 2.0355273740931033e-17


def _layout(x: Lanes) -> tuple[int, int, str]:
    """The exponent's bias, the bits of the fraction, and the type of integer that is as wide."""
    info = np.finfo(x.dtype)
    return info.maxexp - 1, info.nmant, f"int{info.bits}"


def _polynomial(coefficients: list[Value], x: Lanes) -> Value:
    return reduce(lambda total, coefficient: fma(total, x, coefficient), coefficients[::-1])


def absolute(x: Lanes) -> Lanes:
    integer = _layout(x)[2]
    return (x.reinterpret(integer) & int(np.iinfo(integer).max)).reinterpret(x.dtype)


def _nearest(x: Lanes) -> Lanes:
    if x.code.processor != "cuda":
        return intrinsic("rint", x)
    # NVVM has no `rint`, but adding a number with no room for fractions rounds alike.
    whole = 2.0 ** _layout(x)[1]
    rounder = where(x < 0, x.code.constant(-whole, x.dtype), whole)
    return where(absolute(x) < whole, (x + rounder) - rounder, x)


def floor(x: Lanes) -> Lanes:
    nearest = _nearest(x)
    return where(nearest > x, nearest - 1, nearest)


def divide_whole(a: Value, b: Value) -> tuple[Value, Value]:
    """`divmod`, whose remainder has the sign of `b`."""
    if is_known(a) and is_known(b):
        return divmod(a, b)
    a = Lanes.of(b.code, a, b.dtype) if is_known(a) else a
    quotient = floor(a / b) if a.is_float else a // b
    remainder = fma(-quotient, b, a) if a.is_float else a - quotient * b
    too_far = where(b < 0, remainder > 0, remainder < 0)
    return where(too_far, quotient - 1, quotient), where(too_far, remainder + b, remainder)


def _power_of_two(whole: Lanes) -> Lanes:
    bias, bits, integer = _layout(whole)
    # This sum has the biased exponent in its low bits.
    return ((whole + (1.5 * 2**bits + bias)).reinterpret(integer) << bits).reinterpret(whole.dtype)


def _exp2_in_range(x: Lanes) -> Lanes:
    whole = _nearest(x)
    return _polynomial(EXP2_SERIES[x.dtype], x - whole) * _power_of_two(whole)


def _clamp(x: Lanes, unit: float) -> Lanes:
    """To where a power is 0 below the normal range, and infinite above it. NaN stays NaN."""
    bias = _layout(x)[0]
    x = maximum(-bias * unit, x)
    return where(x > (bias + 1) * unit, (bias + 1) * unit, x)


def fade(x: Lanes) -> Lanes:
    """2**x for x <= 0: exactly 1 at 0."""
    bias = _layout(x)[0]
    if not (x.code.processor == "avx512" and x.wide):
        return _exp2_in_range(maximum(x, -float(bias)))
    whole = _nearest(x)  # the same bits, in two instructions fewer
    return where(x >= 0.5 - bias, scaled(_polynomial(EXP2_SERIES[x.dtype], x - whole), whole), 0.0)


def exp2(x: Lanes) -> Lanes:
    return _exp2_in_range(_clamp(x, 1.0))


def _in_base_two(x: Lanes) -> tuple[Lanes, Lanes]:
    """x·log2(e) as a whole number and a fraction, with no digits lost to the product."""
    x, high = _clamp(x, math.log(2)), float(np.dtype(x.dtype).type(LOG2_E))
    whole = _nearest(x * high)
    return whole, fma(x, LOG2_E - high + LOG2_E_REST, fma(x, high, -whole))


def exp(x: Lanes) -> Lanes:
    whole, fraction = _in_base_two(x)
    return _polynomial(EXP2_SERIES[x.dtype], fraction) * _power_of_two(whole)


def tanh(x: Lanes) -> Lanes:
    whole, fraction = _in_base_two(absolute(x) * -2.0)
    scale = _power_of_two(whole)
    series = EXP2_SERIES["float64"][1 : 8 if x.dtype == "float32" else None]  # the fit is too coarse near 0
    less_one = fma(_polynomial(series, fraction) * fraction, scale, scale - 1)
    negative = less_one / (less_one + 2)
    return where(x < 0, negative, absolute(negative))


def log(x: Lanes) -> Lanes:
    bias, bits, integer = _layout(x)
    denormal = x < float(np.finfo(x.dtype).tiny)
    pattern = where(denormal, x * 2.0**bits, x).reinterpret(integer)
    # x = m·2**exponent, with m between √½ and √2.
    biased = (pattern + ((bias << bits) - int(np.array(math.sqrt(0.5), x.dtype).view(integer)))) >> bits
    m = (pattern - ((biased - bias) << bits)).reinterpret(x.dtype)
    exponent = (biased.to("int32") - where(denormal, bias + bits, bias)).to(x.dtype)
    s = (m - 1) / (m + 1)
    found = fma(exponent, math.log(2), (s + s) * _polynomial(ATANH_SERIES[x.dtype], s * s))
    return where(
        x > 0, where(x < math.inf, found, x), where(x == 0, x.code.constant(-math.inf, x.dtype), math.nan)
    )


def cbrt(x: Lanes) -> Lanes:
    """From r = x^(−1/3), which can be refined with no division."""
    bias, bits, integer = _layout(x)
    denormal = absolute(x) < float(np.finfo(x.dtype).tiny)
    size = where(denormal, absolute(x) * 2.0**54, absolute(x))
    # A float's bits are nearly its logarithm, so this is within 4%.
    logarithm = size.reinterpret(integer).to(x.dtype)
    r = fma(logarithm, -1 / 3, (bias - 0.0505) * 4 / 3 * 2**bits).to(integer).reinterpret(x.dtype)
    for _ in range(2):  # r·(1 − miss)^(−1/3), to five terms
        miss = fma(-(size * r), r * r, 1.0)
        r = fma(r * miss, _polynomial([1 / 3, 2 / 9, 14 / 81, 35 / 243], miss), r)
    root = x * (r * r)
    return where(size < math.inf, where(denormal, root * 2.0**36, root), x)


def power(x: Lanes, y: Lanes) -> Lanes:
    size, half = exp(y * log(absolute(x))), y * 0.5
    signed = where(floor(y) == y, where(floor(half) == half, size, -size), math.nan)
    return where((y == 0) | (x == 1), 1.0, where(x < 0, signed, size))
