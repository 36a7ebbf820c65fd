"""Random numbers in tile kernels, as a pure function of a seed and of each element's offsets.

`seed` is an integer of up to 64 bits. `offsets` is an integer tile, or a tuple of up to three
that broadcast together, such as `(head, row, column)`. The last counts in 64 bits and the others in
32. The same seed and offsets give the same bits on every target, however the work is tiled, so a
backward pass can draw a dropout mask again. For independent numbers, change either.

One Philox call gives 128 bits, which several elements share: those whose offsets differ only in
the bits that tell a thread's own elements apart in the result of an `mma`. So a thread there uses
all that it computes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.ops.arithmetic import Fma
from tilekit.ir.types import DType, bfloat16, float16, float32, float64, int32, uint32, uint64
from tilekit.language.arguments import as_items, constant_int, describe, unwrap_constant
from tilekit.language.elementwise import aligned
from tilekit.language.modes import RoundingMode
from tilekit.language.operands import converted
from tilekit.language.promotion import fits
from tilekit.language.tile import Tile, TileLike
from tilekit.signature.dtypes import as_dtype, signed_like
from tilekit.tiles.compute.arithmetic import mulhi, truediv
from tilekit.tiles.compute.casts import astype, bitcast
from tilekit.tiles.compute.comparisons import where
from tilekit.tiles.compute.derived import clip
from tilekit.tiles.compute.math_functions import sqrt
from tilekit.tiles.compute.philox import DEFAULT_ROUNDS, philox_words
from tilekit.tiles.memory import elements

__all__ = ["bernoulli", "bits", "integers", "normal", "philox", "uniform"]

Offsets = TileLike | tuple[TileLike, ...]

_MOST_ROUNDS = 16
_DIGITS = {bfloat16: 8, float16: 11, float32: 24, float64: 53}


def _integer(x: object, name: str, dtype: DType) -> Tile:
    return Tile(converted(elements.integers(x, name), dtype))


@builtin
def philox(
    counter: Sequence[TileLike], key: Sequence[TileLike], *, rounds: int = DEFAULT_ROUNDS
) -> tuple[Tile, ...]:
    """Philox 4x32 itself: four uint32 tiles from a counter of four words and a key of two."""
    if len(as_items(counter)) != 4 or len(as_items(key)) != 2:
        raise TileTypeError("philox() takes a counter of four integers and a key of two")
    count = constant_int(rounds, "`rounds`")
    if not 1 <= count <= _MOST_ROUNDS:
        raise TileValueError(f"`rounds` is {count}, but it must be from 1 to {_MOST_ROUNDS}")
    words = [_integer(word, "each word", uint32).value for word in (*counter, *key)]
    return tuple(map(Tile, philox_words(words[:4], words[4:], count)))


class _Draws:
    """Each element's Philox call, cut into `parts` of `width` bits, and which part is its own."""

    def __init__(self, seed: object, offsets: object, width: int, rounds: int):
        given, self.width = as_items(offsets), width
        if not 1 <= len(given) <= 3:
            raise TileTypeError(f"`offsets` must be one to three integers, not {describe(offsets)}")
        *leading, last = (Tile(elements.integers(x, "each offset")) for x in given)
        if last.dtype.bitwidth < 32:
            last = astype(last, int32)
        counter: list[TileLike] = [last, 0, *reversed(leading), 0, 0]
        words = [astype(x, uint32) for x in counter[:4]]

        # A thread's part of a product has columns 1 and 8 apart, and rows 8 apart.
        shared = [(0, 1), (0, 8), (2, 8) if leading else (0, 16)][: (128 // width).bit_length() - 1]
        self.choices = [words[position] & bit != 0 for position, bit in shared]
        for position in (0, 2):
            words[position] &= 2**32 - 1 - sum(bit for at, bit in shared if at == position)
        common = astype(words[0], last.dtype) if last.dtype.bitwidth == 32 else last
        words[1] = astype(common, uint64) >> 32

        key = _integer(seed, "`seed`", uint64)
        self.parts: Sequence[Tile] = philox(words, (key, key >> 32), rounds=rounds)
        if width == 16:
            # Rotated and not masked: LLVM would compute the last rounds again for a low half.
            self.parts = [half for word in self.parts for half in (word << 16 | word >> 16, word)]
        elif width == 64:
            wide = [astype(word, uint64) for word in self.parts]
            self.parts = [low | high << 32 for low, high in zip(wide[::2], wide[1::2])]

    def own_word(self) -> Tile:
        """A word of 32 bits or more, whose highest `width` bits are the element's."""
        return _chosen(self.parts, self.choices)

    def own(self) -> Tile:
        return self.own_word() >> max(0, 32 - self.width)

    def pair(self) -> tuple[Tile, Tile]:
        """The parts of an element and of its neighbour, the one with the even offset first."""
        others = self.choices[1:]
        return _chosen(self.parts[::2], others), _chosen(self.parts[1::2], others)


def _chosen(parts: Sequence[Tile], choices: Sequence[Tile]) -> Tile:
    for is_odd in choices:
        parts = [where(is_odd, odd, even) for even, odd in zip(parts[::2], parts[1::2])]
    return parts[0]


def _integer_dtype(dtype: object) -> DType:
    if not (chosen := as_dtype(dtype)).is_integer:
        raise TileTypeError(f"`dtype` must be an integer dtype, not {chosen}")
    return chosen


def _float_dtype(dtype: object) -> DType:
    if (chosen := as_dtype(dtype)) not in _DIGITS:
        raise TileTypeError(f"`dtype` must be one of {', '.join(map(str, _DIGITS))}, not {chosen}")
    return chosen


@builtin
def bits(
    seed: TileLike, offsets: Offsets, dtype: Any = uint32, *, rounds: int = DEFAULT_ROUNDS
) -> Tile:
    """Integers in which every bit is random."""
    target = _integer_dtype(dtype)
    return astype(_Draws(seed, offsets, max(16, target.bitwidth), rounds).own(), target)


@builtin
def integers(
    seed: TileLike,
    offsets: Offsets,
    low: TileLike,
    high: TileLike,
    dtype: Any = int32,
    *,
    rounds: int = DEFAULT_ROUNDS,
) -> Tile:
    """Integers from `low` up to but not including `high`, equally likely to within 2**-64."""
    target, least, beyond = _integer_dtype(dtype), unwrap_constant(low), unwrap_constant(high)
    ends = [end - past for past, end in enumerate((least, beyond)) if isinstance(end, int)]
    if ends != sorted(ends) or not all(fits(end, target) for end in ends):
        problem = f"from {describe(low)} up to {describe(high)}"
        raise TileValueError(f"the range {problem} is empty, or does not fit in {target}")
    first = _integer(low, "`low`", uint64)
    span = _integer(high, "`high`", uint64) - first
    return astype(first + mulhi(_Draws(seed, offsets, 64, rounds).own(), span), target)


@builtin
def bernoulli(
    seed: TileLike, offsets: Offsets, p: TileLike, *, rounds: int = DEFAULT_ROUNDS
) -> Tile:
    """Bools that are true with probability `p`, rounded to a multiple of 2**-16.

    It takes half as many Philox calls as comparing `uniform` with `p` would.
    """
    threshold = astype(clip(astype(p, float32), 0, 1) * 2**16 + 0.5, uint32)
    # The shift turns certainty into 0. An `xor` mends that within the comparison's instruction.
    is_below = _Draws(seed, offsets, 16, rounds).own_word() < threshold << 16
    return is_below ^ (threshold == 2**16)


@builtin
def uniform(
    seed: TileLike, offsets: Offsets, dtype: Any = float32, *, rounds: int = DEFAULT_ROUNDS
) -> Tile:
    """Evenly spaced floats from 0 up to but not including 1, with all the digits of `dtype`."""
    target = _float_dtype(dtype)
    digits, draws = _DIGITS[target], _Draws(seed, offsets, target.bitwidth, rounds)
    return astype(draws.own() >> target.bitwidth - digits, target) * 2.0**-digits


@builtin
def normal(
    seed: TileLike, offsets: Offsets, dtype: Any = float32, *, rounds: int = DEFAULT_ROUNDS
) -> Tile:
    """Floats from the normal distribution with mean 0 and variance 1."""
    target = _float_dtype(dtype)
    working = float64 if target is float64 else float32
    width = working.bitwidth
    draws = _Draws(seed, offsets, width, rounds)
    for_radius, for_angle = draws.pair()
    # Box and Muller's method: a point in the plane has two independent normal coordinates.
    fraction = astype(for_radius | 1, working) * 2.0**-width
    radius = sqrt(-2 * _logarithm(fraction), rounding_mode=RoundingMode.RN)
    # The angle covers the right half of the circle, and its lowest bit mirrors it to the left.
    angle = astype(bitcast(for_angle, signed_like(working)), working) * (math.pi * 2.0**-width)
    terms = range(0, _DIGITS[working] // 3 + 7, 2)
    cosine = _polynomial(-angle * angle, [1 / math.factorial(n) for n in terms])
    sine = angle * _polynomial(-angle * angle, [1 / math.factorial(n + 1) for n in terms])
    cosine = where(for_angle & 1, -cosine, cosine)
    return astype(radius * where(draws.choices[0], sine, cosine), target)


def _polynomial(x: Tile, coefficients: Sequence[float]) -> Tile:
    """The targets' own `log`, `sin` and `cos` differ in their last bits, but series do not."""
    total = Tile(aligned(x.dtype, x.value, coefficients[-1])[1])
    for coefficient in reversed(coefficients[:-1]):
        _, addend = aligned(x.dtype, x.value, coefficient)
        total = Tile(current().emit(Fma(total.value, x.value, addend)))
    return total


def _logarithm(x: Tile) -> Tile:
    """The logarithm of a normal float: that of a power of two, plus that of a number near 1."""
    integer, digits = signed_like(x.dtype), _DIGITS[x.dtype] - 1
    word, least = bitcast(x, integer), bitcast(astype(math.sqrt(0.5), x.dtype), integer)
    exponent = word - least >> digits
    near_one = bitcast(word - (exponent << digits), x.dtype)
    ratio = truediv(near_one - 1, near_one + 1, rounding_mode=RoundingMode.RN)
    series = _polynomial(ratio * ratio, [2 / n for n in range(1, digits // 2, 2)])
    return astype(exponent, x.dtype) * math.log(2) + ratio * series
