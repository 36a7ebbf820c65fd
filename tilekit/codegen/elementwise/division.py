"""Correctly rounded float32 division of many elements at once.

A division is a reciprocal, a product and a correction:

    r = 1 / y;  q = x * r;  x / y = q - (y * q - x) * r

With `r` correctly rounded and two fused multiply-adds, this rounds correctly unless something
overflows or underflows on the way. The GPU's own division tests for that in every element, with a
branch. Here one test covers them all, and a row that has one divisor shares its reciprocal.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from tilekit.codegen.elementwise.routines import intrinsic
from tilekit.codegen.llvm import TRUE, Reg, real
from tilekit.codegen.math_primitives import Math, Operands

# The shared range test is worth its cost from this many elements for each divisor, or in all.
_LEAST_SHARING, _LEAST_ELEMENTS = 4, 16
_TINY = 2.0**-100  # Below this, `y * q - x` may have bits that float32 cannot hold.
_HUGE = 2.0**125  # Near this, a reciprocal is subnormal and a quotient overflows.


def divide(math: Math, elements: Sequence[Operands]) -> list[Reg]:
    code = math.code
    numerators, divisors = (list(dict.fromkeys(column)) for column in zip(*elements))
    if len(elements) < min(_LEAST_SHARING * len(divisors), _LEAST_ELEMENTS):
        return [_plain_quotient(math, x, y) for x, y in elements]

    ordinary = code.call("i1", "llvm.expect.i1", _are_ordinary(math, numerators, divisors), TRUE)
    slots = [code.alloca("float") for _ in elements]
    quick, careful, done = code.fresh("quick"), code.fresh("careful"), code.fresh("divided")
    code.branch(ordinary, quick, careful)
    for label, quotient in ((quick, _corrected_product), (careful, _plain_quotient)):
        code.begin(label)
        with code.scope():
            for slot, (x, y) in zip(slots, elements):
                code.store(quotient(math, x, y), slot)
        code.jump(done)
    code.begin(done)
    return [code.load("float", slot) for slot in slots]


def _plain_quotient(math: Math, x: Reg, y: Reg) -> Reg:
    return math.exact("div", x, y)


def _corrected_product(math: Math, x: Reg, y: Reg) -> Reg:
    reciprocal = math.reciprocal(y)
    estimate = math.exact("mul", x, reciprocal)
    excess = math.exact("fma", y, estimate, math.exact("neg", x))
    return math.exact("fma", excess, math.exact("neg", reciprocal), estimate)


def _are_ordinary(math: Math, numerators: Sequence[Reg], divisors: Sequence[Reg]) -> Reg:
    """Whether the corrected product is right for any of `numerators` over any of `divisors`."""
    code = math.code

    def combined(function: str, numbers: Iterable[Reg]) -> Reg:
        return reduce(partial(math.exact, function), (math.exact("abs", x) for x in numbers))

    def times(x: Reg, factor: float) -> Reg:
        return math.exact("mul", x, real("float", factor))

    # `rank` orders floats by magnitude: it shifts the sign bit out. Adding `wrap`, which is -1,
    # gives zero the highest rank, so that a zero numerator does not count as tiny. If any divisor
    # is negative, `wrap` is 0 instead, because the correction would give a zero the wrong sign.
    signs = reduce(code.or_, (code.bitcast(y, "i32") for y in divisors))
    wrap = code.resize(code.icmp("sge", signs, 0), "i32", signed=True)

    def rank(x: Reg) -> Reg:
        return code.add(code.binary("shl", code.bitcast(x, "i32"), 1), wrap)

    # A sum bounds its terms from above, and unlike a maximum, it notices a NaN.
    greatest_x, greatest_y = combined("add", numerators), combined("add", divisors)
    least_x = reduce(partial(intrinsic, code, "umin"), map(rank, numerators))
    least_y = combined("min", divisors)
    floor = times(math.exact("max", greatest_y, real("float", 1.0)), _TINY)
    checks = (
        math.compare("ogt", least_y, 1 / _HUGE),
        math.compare("olt", greatest_y, _HUGE),
        code.icmp("uge", least_x, rank(floor)),
        math.compare("olt", greatest_x, times(least_y, _HUGE)),
    )
    return reduce(code.and_, checks)
