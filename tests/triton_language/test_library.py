"""Math, reductions, sorting, random numbers and inline assembly, against NumPy."""

import numpy as np
import pytest

import tilekit as tk
import tilekit.triton as triton
import tilekit.triton.language as tl
from support.devices import runs_on_gpu
from tilekit.triton.language.extra import libdevice

RANDOM = np.random.default_rng(0)


@triton.jit
def grid_of(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def apply(x, out, FUNCTION: tl.constexpr):
    places = grid_of(4, 8)
    for n, result in enumerate(FUNCTION(tl.load(x + places))):
        tl.store(out + 32 * n + places, result)


def results_of(function, x, count, **options):
    out = np.zeros((count, 4, 8))
    apply[(1,)](x, out, function, **options)
    return out


def assert_gives(function, x, expected):
    for got, wanted in zip(results_of(function, x, len(expected)), expected):
        np.testing.assert_allclose(got, np.broadcast_to(wanted, (4, 8)), rtol=2e-6, atol=1e-7)


def test_math_and_ordering():
    @triton.jit
    def compute(x):
        tl.static_assert(libdevice.isnan(x).dtype == tl.int1)
        tl.static_assert(tl.exp(x.to(tl.bfloat16)).dtype == tl.bfloat16)
        return (
            *(x.exp(), tl.sigmoid(x), tl.math.rsqrt(x.abs()), tl.fma(x, x, 1)),
            *(libdevice.pow(x, 3), libdevice.pow(x.abs(), 0.5), libdevice.tanh(x)),
            *(tl.softmax(x, 1), tl.sort(x, descending=True), x.flip(0)),
            tl.gather(x, tl.full((4, 8), 3, tl.int32), 1),
            tl.sum(tl.topk(x, 2), 1, keep_dims=True),
        )

    x = RANDOM.normal(size=(4, 8)).astype(np.float32)
    powers, falling = np.exp(x), np.sort(x)[:, ::-1]
    expected = [powers, powers / (1 + powers), abs(x) ** -0.5, x * x + 1, x**3, abs(x) ** 0.5]
    expected += [np.tanh(x), powers / powers.sum(1, keepdims=True), falling, x[::-1], x[:, 3:4]]
    assert_gives(compute, x, [*expected, falling[:, :1] + falling[:, 1:2]])


@triton.jit
def keep_greater(value, index, other, other_index):
    if other > value or (other == value and other_index < index):
        return other, other_index
    return value, index


@triton.jit
def sign_and_sum(a, b):
    if a < 0:
        return -1, a + b
    return (1 if a > 0 else 0), a + b


def test_reductions_widen_and_functions_of_scalars_branch():
    @triton.jit
    def compute(x):
        best, place = tl.max(x, 1, return_indices=True, keep_dims=True)
        tl.static_assert(best.dtype == tl.int8 and tl.max(x).dtype == tl.int32)
        own = tl.reduce((x, tl.arange(0, 8)[None, :]), 1, keep_greater, keep_dims=True)
        signs, _ = tl.map_elementwise(sign_and_sum, x, x)
        return x.sum(), tl.cumsum(x, 1, reverse=True), best, place, *own, signs, tl.xor_sum(x, 0)

    x = RANDOM.integers(-2, 3, (4, 8), np.int8) * np.int8(60)
    best = [x.max(1, keepdims=True), x.argmax(1, keepdims=True)]
    sums = [x.sum(), x[:, ::-1].cumsum(1)[:, ::-1]]
    assert_gives(compute, x, [*sums, *best, *best, np.sign(x), np.bitwise_xor.reduce(x)])


def test_an_assertion_inside_a_reduction_holds_only_under_debug():
    @triton.jit
    def add_small(a, b):
        tl.device_assert(a + b < 8, "too much")
        return a + b

    @triton.jit
    def compute(x):
        return (tl.reduce(x, 1, add_small, keep_dims=True),)

    x = np.ones((4, 8), np.int32)
    assert (results_of(compute, x, 1) == 8).all()
    assert (results_of(compute, x * 0, 1, debug=True) == 0).all()
    with pytest.raises(tk.TileAssertionError, match="too much"):
        results_of(compute, x, 1, debug=True)


def test_philox_gives_its_published_words_and_printing_shows_them(capfd):
    @triton.jit
    def show():
        tl.device_print("words", *tl.randint4x(0, 0), hex=True)
        tl.device_print("below one:", tl.uint_to_uniform_float(2**31 - 1) < 1, tl.arange(0, 2))

    show[(1,)]()
    assert capfd.readouterr().out.splitlines() == [
        "pid (0, 0, 0) words: 0x6627e8d5 0xe169c58d 0xbc57ac4c 0x9b00dbd8",
        "pid (0, 0, 0) below one: 1 [0, 1]",
    ]


def test_inline_assembly_takes_packs_and_has_several_results():
    @triton.jit
    def compute(x):
        text = "add.u32 $0, $2, 0x01010101; prmt.b32 $1, $2, 0, 0x0123;"
        return tl.inline_asm_elementwise(text, "=r,=r,r", [x], (tl.uint8, tl.uint8), True, 4)

    x = np.arange(32, dtype=np.uint8).reshape(4, 8)
    if runs_on_gpu():
        assert_gives(compute, x, [x + 1, x.reshape(8, 4)[:, ::-1].reshape(4, 8)])
    handle = apply.warmup(x, np.zeros(64), compute, grid=(1,), arch="sm90")
    assert "prmt.b32 %output1" in handle.asm["ptx"]


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: tl.exp(x), "takes floats, not int32"),
        (lambda x: libdevice.j0(x), r"j0\(\) takes \[float64\] or \[float32\], not \[int32\]"),
        (lambda x: tl.reduce(x, 0, lambda a, b: (a, b)), "one scalar for each of the 1 inputs"),
        (lambda x: tl.map_elementwise(lambda a: tl.device_print("a", a) or a, x), "or print"),
        (lambda x: tl.inline_asm_elementwise("", "=r", [x], tl.int32, True, 1), "0 inputs"),
    ],
)
def test_misuse_is_named(function, message):
    with pytest.raises(tk.TileError, match=message):
        results_of(function, np.zeros((4, 8), np.int32), 1)
