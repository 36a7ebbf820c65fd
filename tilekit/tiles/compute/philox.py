"""Philox, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011)."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.types import uint32, uint64
from tilekit.language.broadcasting import broadcast, common_shape

DEFAULT_ROUNDS = 10

_MULTIPLIERS = {uint32: (0xD2511F53, 0xCD9E8D57), uint64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {uint32: (0x9E3779B9, 0xBB67AE85), uint64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}


def _full_product(x: Value, multiplier: int) -> tuple[Value, Value]:
    """The high and the low word. For 32 bits, one wide instruction gives both."""
    trace = current()
    if x.dtype is uint64:
        return trace.binary("mulhi", x, multiplier), trace.binary("mul", x, multiplier)
    wide = trace.binary("mul", trace.cast(x, uint64), multiplier)
    return trace.cast(trace.binary("shr", wide, 32), uint32), trace.cast(wide, uint32)


def philox_words(counter: Sequence[Value], key: Sequence[Value], rounds: int) -> list[Value]:
    """Four random words from a counter of four and a key of two, which broadcast together.

    The words are all uint32, for Philox 4x32, or all uint64, for Philox 4x64.
    """
    trace, dtype = current(), counter[0].dtype
    shape = common_shape(*(word.shape for word in (*counter, *key)))
    words = [broadcast(word, shape) for word in counter]

    def mixed(factor: Value, multiplier: int, other: Value, key_word: Value) -> list[Value]:
        high, low = _full_product(factor, multiplier)
        high = trace.binary("xor", high, other)
        return [trace.binary("xor", high, broadcast(key_word, shape)), low]

    first, second = _MULTIPLIERS[dtype]
    for _ in range(rounds):
        a, b, c, d = words
        words = mixed(c, second, b, key[0]) + mixed(a, first, d, key[1])
        key = [trace.binary("add", word, step) for word, step in zip(key, _KEY_STEPS[dtype])]
    return words
