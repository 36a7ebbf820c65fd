import numpy as np
import pytest

import tilekit as tk
from support import numpy_random
from support.tiles import check, compute, refuse

# The known answers for philox4x32 with 10 rounds that its authors publish with Random123.
VECTORS = """
    00000000 00000000 00000000 00000000  00000000 00000000  6627e8d5 e169c58d bc57ac4c 9b00dbd8
    ffffffff ffffffff ffffffff ffffffff  ffffffff ffffffff  408f276d 41c83b0e a20bc7c6 6d5451fd
    243f6a88 85a308d3 13198a2e 03707344  a4093822 299f31d0  d16cfe09 94fdcceb 5001e420 24126ea1
"""


def test_philox_gives_the_published_answers():
    words = np.array([int(word, 16) for word in VECTORS.split()], np.uint32).reshape(3, 10).T
    check(lambda *x: tk.random.philox(x[:4], x[4:]), words[:6].copy(), tuple(words[6:]))


def test_bits_depend_on_the_seed_and_the_offsets_alone():
    def draw(seed, rows, columns):
        return (
            tk.random.bits(seed, (5, rows, columns), tk.uint16),
            tk.random.bits(seed, columns),
            tk.random.bernoulli(seed, (5, rows, columns), 0.25),
        )

    seed, rows = 0x0123456789ABCDEF, np.arange(5, 16, dtype=np.int32)[:, None]
    columns = np.arange(-10, 11) + 2**32
    halves = numpy_random.bits(seed, (5, rows, columns), np.uint16)
    expected = halves, numpy_random.bits(seed, [columns], np.uint32), halves < 2**14
    check(draw, [np.int64(seed), rows, columns], expected)


def test_the_distributions():
    count = 2000

    def draw(chances):
        offsets = tk.arange(count)
        return (
            tk.random.uniform(1, offsets),
            tk.random.normal(2, offsets),
            tk.random.integers(3, offsets, -2, 3),
            tk.random.bernoulli(4, offsets, chances),
        )

    like = [np.empty(count, dtype) for dtype in (np.float32, np.float32, np.int32, bool)]
    chances = np.resize(np.float32([-1, 0, 1, 2]), count)
    uniform, normal, integers, certain = compute(draw, [chances], like)
    assert 0 <= uniform.min() and uniform.max() < 1
    assert np.quantile(uniform, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.04)
    assert np.quantile(normal, [0.023, 0.5, 0.841]) == pytest.approx([-2, 0, 1], abs=0.2)
    assert abs(np.corrcoef(normal[::2], normal[1::2])[0, 1]) < 0.1
    assert np.bincount(integers + 2) == pytest.approx([count / 5] * 5, rel=0.15)
    assert np.array_equal(certain, chances > 0)


@pytest.mark.parametrize(
    "function, error, match",
    [
        (lambda: tk.random.uniform(0.5, 0), tk.TileTypeError, "`seed`"),
        (lambda: tk.random.uniform(0, (1, 2, 3, 4)), tk.TileTypeError, "one to three"),
        (lambda: tk.random.normal(0, 0, tk.int32), tk.TileTypeError, "`dtype`"),
        (lambda: tk.random.integers(0, 0, 3, 3), tk.TileValueError, "empty"),
    ],
)
def test_misuse_is_explained(function, error, match):
    refuse(function, [], error, match)
