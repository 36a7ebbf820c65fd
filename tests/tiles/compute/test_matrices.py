import ml_dtypes
import numpy as np
import pytest

import tilekit as tk
from support.tiles import bfloat16, check, random, refuse


def small(shape, dtype, seed=0):
    """Integers whose products and sums every dtype holds exactly."""
    return (random(shape, np.uint8, seed) % 4).astype(dtype)


@pytest.mark.parametrize(
    "dtype, accumulator",
    [
        (np.float16, np.float16),
        (np.float16, np.float32),
        (bfloat16, np.float32),
        (ml_dtypes.float8_e4m3fn, np.float32),
        (np.float32, np.float32),
        (np.float64, np.float64),
        (np.int8, np.int32),
    ],
)
def test_mma_dtypes(dtype, accumulator):
    x, y, acc = small((16, 32), dtype), small((32, 16), dtype, 1), small((16, 16), accumulator, 2)
    expected = x.astype(np.float64) @ y.astype(np.float64) + acc
    check(lambda x, y, acc: tk.mma(x, y, acc), [x, y, acc], expected.astype(accumulator))


def test_signed_and_unsigned_bytes_mix():
    x, y, acc = random((16, 32), np.int8), random((32, 8), np.uint8), np.zeros((16, 8), np.int32)
    check(lambda x, y, acc: tk.mma(x, y, acc), [x, y, acc], x.astype("i4") @ y.astype("i4"))


@pytest.mark.parametrize(
    "left, right",
    [
        ((8,), (8,)),
        ((8,), (2, 8, 4)),
        ((4, 8), (8,)),
        ((2, 1, 4, 8), (2, 8, 2)),
        ((1, 4, 8), (8, 4)),
    ],
    ids=str,
)
def test_matmul_shapes_follow_numpy(left, right):
    x, y = small(left, np.float16), small(right, np.float32, 1)
    check(lambda x, y: x @ y, [x, y], x @ y)


@pytest.mark.parametrize("dtype, block", [(tk.float8_e4m3fn, 32), (tk.float4_e2m1fn, 16)], ids=str)
def test_mma_scaled(dtype, block):
    def scaled(x, x_scale, y, y_scale, acc):
        x_scale = x_scale.astype(tk.float8_e8m0fnu, rounding_mode="RZ")
        y_scale = y_scale.astype(tk.float8_e8m0fnu, rounding_mode="RZ")
        return tk.mma_scaled(x.astype(dtype), x_scale, y.astype(dtype), y_scale, acc)

    x, y, acc = small((16, 64), "f4"), small((64, 8), "f4", 1), small((16, 8), "f4", 2)
    x_scale, y_scale = 2 ** small((16, 64 // block), "f4", 3), 0.5 ** small((64 // block, 8), "f4")
    expected = (x * x_scale.repeat(block, 1)) @ (y * y_scale.repeat(block, 0)) + acc
    check(scaled, [x, x_scale, y, y_scale, acc], expected)


def square(dtype, size=32):
    return tk.ones((size, size), dtype)


@pytest.mark.parametrize(
    "function, match",
    [
        (lambda: square("f2") @ square("f2", 16), "cannot be multiplied"),
        (lambda: square("i4") @ square("i4"), "int32 cannot be multiplied"),
        (lambda: tk.mma(square("f2"), square("f4"), square("f4")), "one dtype"),
        (lambda: tk.mma(square("f4"), square("f4"), square("f2")), "accumulates in float32"),
        (lambda: tk.mma(square("f2"), square("f2"), square("f4", 16)), "`acc` has shape"),
        (lambda: tk.mma(square("f2"), square("f2"), square("f4"), use_fast_acc=True), "float8"),
        (lambda: tk.mma_scaled(*(square("f2"),) * 4, square("f4")), "cannot be scaled"),
    ],
)
def test_misuse_is_explained(function, match):
    refuse(function, [], tk.TileTypeError, match)


@pytest.mark.parametrize("rows", [2, 16, 64])
def test_the_two_float8_formats_mix(rows):
    x = random((rows, 32)).astype(ml_dtypes.float8_e4m3fn)
    y = random((32, 16), seed=1).astype(ml_dtypes.float8_e5m2)
    expected = x.astype(np.float32) @ y.astype(np.float32)
    check(lambda x, y: tk.mma(x, y, tk.zeros((rows, 16), tk.float32)), [x, y], expected, atol=1e-2)
