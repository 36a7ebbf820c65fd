import ml_dtypes
import numpy as np
import pytest

import tilekit as tk
from support.tiles import bfloat16, check, random, refuse

DTYPES = (np.bool_, np.int8, np.uint16, np.int32, np.uint64, np.float16, bfloat16, np.float64)


@pytest.mark.parametrize("source", DTYPES)
def test_astype_agrees_with_numpy(source):
    def casts(x):
        return tuple(x.astype(dtype) for dtype in tk.static_iter(DTYPES))

    x = np.array([0, 1, 2.75, 100.5, 0.25, 7, 64, 127]).astype(source)
    check(casts, [x], tuple(x.astype(dtype) for dtype in DTYPES))


def test_rounding_modes_of_a_cast():
    def narrowed(x):
        return tuple(x.astype(tk.float32, rounding_mode=m) for m in tk.static_iter(("RM", "RP")))

    x, step = np.array([1 + 2.0**-30, -1 - 2.0**-30]), 2.0**-23
    check(narrowed, [x], (np.float32([1, -1 - step]), np.float32([1 + step, -1])))


def test_calling_a_dtype_makes_a_typed_scalar():
    def made(x):
        return tk.uint8(x), tk.uint32(-3), np.int16(2.9), tk.float32("-inf"), tk.bool_(5)

    expected = np.uint8(44), np.uint32(2**32 - 3), np.int16(2), np.float32("-inf"), np.True_
    check(made, [np.int32(300)], expected)


def test_bitcast():
    x = random(16)
    check(lambda x: tk.bitcast(x, tk.uint32), [x], x.view(np.uint32))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int32, np.float64])
def test_packing_and_unpacking_bytes(dtype):
    def both(x, raw):
        return tk.pack_to_bytes(x), tk.unpack_from_bytes(raw, dtype)

    x = random((4, 16), dtype)
    raw = x.view(np.uint8).ravel()
    check(both, [x, raw], (raw, x.ravel()))


def test_two_float4_share_a_byte_low_half_first():
    def both(raw):
        values = tk.unpack_from_bytes(raw, tk.float4_e2m1fn)
        return values.astype(tk.float32), tk.pack_to_bytes(values)

    raw = np.arange(256, dtype=np.uint8)
    codes = np.stack([raw & 15, raw >> 4], axis=1).ravel()
    check(both, [raw], (codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32), raw))


@pytest.mark.parametrize(
    "function, error, match",
    [
        (lambda: tk.bitcast(tk.ones(4, tk.int16), tk.float32), tk.TileTypeError, "16 bits"),
        (lambda: tk.bitcast(tk.ones(4, tk.bool_), tk.int8), tk.TileTypeError, "bool"),
        (lambda: tk.unpack_from_bytes(tk.ones(2, tk.uint8), tk.int32), tk.TileTypeError, "fill"),
        (lambda: tk.unpack_from_bytes(tk.ones(4, tk.int8), tk.int32), tk.TileTypeError, "uint8"),
        (lambda: tk.astype(1, tk.float32, rounding_mode="RZ"), tk.TileTypeError, "between floats"),
        (lambda: tk.ones(4, tk.float32).astype(tk.float8_e8m0fnu), tk.TileTypeError, "RZ, RP"),
        (lambda: tk.float32(tk.ones(4, tk.int32)), tk.TileTypeError, "must be a scalar"),
        (lambda: tk.int32(1e20), tk.TileValueError, "out of range"),
    ],
)
def test_misuse_is_explained(function, error, match):
    refuse(function, [], error, match)


def test_the_dtypes_of_other_libraries_can_be_called_too():
    torch = pytest.importorskip("torch")
    check(lambda: (torch.int8(200), bfloat16(0.3)), [], (np.int8(-56), bfloat16(0.3)))


def test_the_method_takes_its_dtype_by_keyword():
    @tk.kernel
    def truncate(x):
        tk.store(x, (0,), tk.load(x, (0,), (2,)).astype(dtype=tk.int8))

    x = np.array([1.5, -2.5], np.float32)
    truncate[1](x)
    assert x.tolist() == [1, -2]
