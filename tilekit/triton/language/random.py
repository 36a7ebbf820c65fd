"""Random numbers from a seed and an offset, with the same bits as Triton's."""

from __future__ import annotations

from math import tau
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.types import float32, uint32, uint64
from tilekit.language.operands import converted, literal, reinterpreted
from tilekit.signature.dtypes import signed_like, unsigned_like
from tilekit.tiles.compute.philox import DEFAULT_ROUNDS, philox_words
from tilekit.triton.language import math
from tilekit.triton.language.arithmetic import maximum
from tilekit.triton.language.tensors import numbers_of, tensor

N_ROUNDS_DEFAULT = DEFAULT_ROUNDS
_LEAST_UNIFORM = 1e-7  # Keeps the logarithm finite.


def _integers(x: object, name: str) -> Value:
    value = numbers_of(x, name)
    if value.dtype.is_float:
        raise TileTypeError(f"{name} must be an integer, not a {value.dtype}")
    return value


def _words(x: object, name: str) -> Value:
    value = _integers(x, name)
    if value.dtype.bitwidth < 32:
        raise TileTypeError(f"{name} must have 32 or 64 bits, unlike {value.dtype}")
    return reinterpreted(value, unsigned_like(value.dtype))


def _halves(x: Value) -> list[Value]:
    high = current().binary("shr", x, 32) if x.dtype.bitwidth == 64 else literal(0, uint32)
    return [converted(x, uint32), converted(high, uint32)]


@builtin
def philox_impl(
    c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: int = DEFAULT_ROUNDS
) -> tuple[tensor, ...]:
    """Four random words from a counter of four words and a key of two."""
    counter = [_words(word, "a counter") for word in (c0, c1, c2, c3)]
    if len({word.dtype for word in counter}) > 1:
        raise TileTypeError("the four counters must have the same number of bits")
    key = [converted(_integers(word, "a key"), counter[0].dtype) for word in (k0, k1)]
    return tuple(map(tensor, philox_words(counter, key, n_rounds)))


@builtin
def philox(
    seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: int = DEFAULT_ROUNDS
) -> tuple[tensor, ...]:
    """Four random words, as wide as the counters."""
    whole = converted(_integers(seed, "`seed`"), uint64)
    is_wide = _words(c0, "a counter").dtype is uint64
    low, high = (whole, literal(0, uint64)) if is_wide else _halves(whole)
    return philox_impl(c0, c1, c2, c3, tensor(low), tensor(high), n_rounds)


@builtin
def randint4x(seed: Any, offset: Any, n_rounds: int = DEFAULT_ROUNDS) -> tuple[tensor, ...]:
    """Four random uint32 for each offset."""
    low, high = _halves(_integers(offset, "`offset`"))
    return philox(seed, tensor(low), tensor(high), 0, 0, n_rounds)


@builtin
def randint(seed: Any, offset: Any, n_rounds: int = DEFAULT_ROUNDS) -> tensor:
    """A random uint32 for each offset."""
    return randint4x(seed, offset, n_rounds)[0]


@builtin
def uint_to_uniform_float(x: Any) -> tensor:
    """A float32 from 0 up to 1, made of a random word."""
    trace, word = current(), _words(x, "the argument")
    signed, bits = reinterpreted(word, signed_like(word.dtype)), word.dtype.bitwidth - 1
    magnitude = trace.binary("xor", signed, trace.binary("shr", signed, bits))
    # The greatest magnitude rounds to 2**bits, and its product must still be below 1.
    scale = (1 - 2.0**-24) * 2.0**-bits
    return tensor(trace.binary("mul", converted(magnitude, float32), scale))


@builtin
def rand4x(seed: Any, offsets: Any, n_rounds: int = DEFAULT_ROUNDS) -> tuple[tensor, ...]:
    """Four uniform float32 from 0 up to 1 for each offset."""
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


@builtin
def rand(seed: Any, offset: Any, n_rounds: int = DEFAULT_ROUNDS) -> tensor:
    """A uniform float32 from 0 up to 1 for each offset."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@builtin
def pair_uniform_to_normal(u1: Any, u2: Any) -> tuple[tensor, tensor]:
    """Two standard normal numbers from two uniform ones, by the Box-Muller transform."""
    radius: Any = math.sqrt(math.log(maximum(_LEAST_UNIFORM, u1)) * -2.0)
    return radius * math.cos(u2 * tau), radius * math.sin(u2 * tau)


@builtin
def randn4x(seed: Any, offset: Any, n_rounds: int = DEFAULT_ROUNDS) -> tuple[tensor, ...]:
    """Four standard normal float32 for each offset."""
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*uniform[:2]) + pair_uniform_to_normal(*uniform[2:])


@builtin
def randn(seed: Any, offset: Any, n_rounds: int = DEFAULT_ROUNDS) -> tensor:
    """A standard normal float32 for each offset."""
    return randn4x(seed, offset, n_rounds)[0]
