import math

import numpy as np
import pytest

import tilekit as tk
from support.tiles import bfloat16, check, random, refuse

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, bfloat16, np.float32, np.float64]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators_wrap_and_round_as_numpy_does(dtype):
    def operators(x, y):
        return x + y, x - y, x * y, x // y, x % y, -x, abs(x), x & y, x | y, x ^ y, ~x

    x, y = random(64, dtype), random(64, dtype, seed=1) >> 3 | 1
    check(operators, [x, y], operators(x, y))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators_are_correctly_rounded(dtype):
    def operators(x, y):
        return x + y, x - y, x * y, x / y, -x, abs(x), x % y

    x, y = random(64, dtype), random(64, dtype, seed=1)
    check(operators, [x, y], operators(x, y))


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64])
def test_shifts(dtype):
    x = random(64, dtype)
    counts = (np.arange(64) % (8 * x.itemsize)).astype(dtype)
    check(
        lambda x, n: (x << n, x >> n, 1 << n), [x, counts], (x << counts, x >> counts, 1 << counts)
    )


def test_divisions_that_round():
    x = np.array([7, -7, 7, -7, 6, -6, 0, 1], np.int32)
    y = np.array([2, 2, -2, -2, 3, 3, 5, 9], np.int32)
    check(lambda x, y: (tk.cdiv(x, y), *divmod(x, y)), [x, y], (-(-x // y), x // y, x % y))
    x, y = x.astype(np.float32), y.astype(np.float32)
    check(lambda x, y: (tk.cdiv(x, y), x // y), [x, y], (np.ceil(x / y), x // y))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, np.float64, np.bool_])
def test_comparisons(dtype):
    def comparisons(x, y):
        return x == y, x != y, x < y, x <= y, x > y, x >= y

    x = np.array([0, 1, 1, 200, 0, 5, 3, 0]).astype(dtype)
    y = np.array([0, 0, 1, 100, 1, 5, 4, 7]).astype(dtype)
    if x.dtype.kind == "f":
        x[-1] = y[-2] = np.nan
    check(comparisons, [x, y], comparisons(x, y))


def test_minimum_and_maximum_skip_nan_unless_asked():
    x = np.array([1, np.nan, np.nan, -2], np.float32)
    y = np.array([2, 3, np.nan, np.nan], np.float32)

    def extremes(x, y):
        keeping = tk.minimum(x, y, propagate_nan=True), tk.maximum(x, y, propagate_nan=True)
        return min(x, y), max(x, y), max(x, y, 2.5), *keeping

    skipping = np.fmin(x, y), np.fmax(x, y), np.fmax(np.fmax(x, y), 2.5)
    check(extremes, [x, y], (*skipping, np.minimum(x, y), np.maximum(x, y)))


def test_constants_treat_nan_as_tiles_do():
    def extremes():
        kept = tk.maximum(1.0, math.nan, propagate_nan=True)
        return tk.astile((min(math.nan, 1.0), max(2.0, math.nan), kept, 0), dtype=tk.float32)

    check(extremes, [], np.array([1, 2, np.nan, 0], np.float32))


def test_where_broadcasts_all_three():
    condition, x = random((4, 1), bool), random((8,), np.float16)
    expected = np.where(condition, x, np.float16(2)), np.where(x, 1, 0).astype(np.int32)
    check(lambda c, x: (tk.where(c, x, 2), tk.where(x, 1, 0)), [condition, x], expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_large_odd_exponents_keep_the_sign(dtype):
    base = np.array([-1, -1, -1, 2], dtype)
    exponent = np.array([2049, 2**24 + 1, 2**24 + 2, -3], np.int32)
    check(lambda x, n: x**n, [base, exponent], np.array([-1, -1, 1, 0.125], dtype), rtol=1e-6)


def test_powers():
    x = np.abs(random(32)) + 0.5
    check(lambda x: (x**2, x**3, x**0.3, 2**x), [x], (x**2, x**3, x**0.3, 2**x), rtol=1e-6)
    check(lambda: tk.uint8(3) ** 6, [], np.uint8(3**6 % 256))


def test_directed_rounding_and_flushing():
    def rounded(one, tiny, subnormal):
        up = tk.add(one, tiny, rounding_mode=tk.RoundingMode.RP)
        down = tk.sub(one, tiny, rounding_mode="RZ")
        return up, down, tk.mul(subnormal, one, flush_to_zero=True), subnormal * one

    one, tiny, subnormal = np.float32(1), np.float32(1e-20), np.float32(1e-40)
    expected = np.nextafter(one, 2 * one), np.nextafter(one, 0 * one), 0 * one, subnormal
    check(rounded, [one, tiny, subnormal], expected)


def test_wrapping_functions_wrap_their_constants_too():
    def wrapped(x):
        return tk.wrapping_add(x, -1), tk.wrapping_sub(300, x), tk.wrapping_mul(x, x)

    x = random(16, np.uint8)
    check(wrapped, [x], (x + 255, 44 - x, x * x))


def test_functions_that_also_work_on_the_host():
    assert (tk.cdiv(9, 4), tk.cdiv(-9, 4), tk.cdiv(0, 4), tk.cdiv(np.uint32(9), 4)) == (3, -2, 0, 3)
    assert tk.wrapping_add(tk.uint8(150), 110) == np.uint8(4)
    assert tk.float16(0.2) == np.float16(0.2)
    with pytest.raises(tk.TileError, match="only inside a kernel") as caught:
        tk.add(1, 2)
    assert isinstance(caught.value, RuntimeError)


@pytest.mark.parametrize("dtype, rtol", list(zip(FLOATS, [2e-3, 1e-2, 1e-6, 1e-14])))
def test_math_functions(dtype, rtol):
    def functions(x):
        powers = tk.exp(x), tk.exp2(x), tk.log(x), tk.log2(x), tk.sqrt(x), tk.rsqrt(x)
        angles = tk.sin(x), tk.cos(x), tk.tan(x), tk.sinh(x), tk.cosh(x), tk.tanh(x)
        return *powers, *angles, tk.floor(x), tk.ceil(x), tk.atan2(x, -2), math.sqrt(x)

    x = (np.abs(random(16)) * 2 + 0.1).astype(dtype)
    references = [np.exp, np.exp2, np.log, np.log2, np.sqrt, lambda x: x**-0.5, np.sin, np.cos]
    references += [np.tan, np.sinh, np.cosh, np.tanh, np.floor, np.ceil]
    references += [lambda x: np.arctan2(x, -2), np.sqrt]
    expected = tuple(reference(x.astype(np.float64)).astype(dtype) for reference in references)
    check(functions, [x], expected, rtol=rtol)


def test_math_on_integers_is_float32():
    x = np.arange(8, dtype=np.int64)
    check(lambda x: (tk.sqrt(x), x / 2), [x], (np.sqrt(x, dtype="f4"), (x / 2).astype("f4")))


def floats(dtype=tk.float32):
    return tk.ones(4, dtype)


def ints(dtype=tk.int32):
    return tk.arange(4, dtype=dtype) + tk.bid(0).astype(dtype)


@pytest.mark.parametrize(
    "function, error, match",
    [
        (lambda: floats() + tk.ones(8, tk.float32), tk.TileTypeError, "do not broadcast"),
        (lambda: floats() + "1", tk.TileTypeError, "'1'"),
        (lambda: floats(tk.tfloat32) * 2, tk.TileTypeError, "no arithmetic on tfloat32"),
        (lambda: (ints() > 0) + (ints() > 1), tk.TileTypeError, "two bools"),
        (lambda: floats() & 1, tk.TileTypeError, "integers and bools"),
        (lambda: ints() & ints(tk.int64), tk.TileTypeError, "one dtype"),
        (lambda: ints() ** 2, tk.TileTypeError, "constants"),
        (lambda: divmod(floats(), 2), tk.TileTypeError, "takes integers"),
        (lambda: tk.floor(ints()), tk.TileTypeError, "takes floats"),
        (lambda: tk.wrapping_add(1, 2), tk.TileTypeError, "one dtype"),
        (lambda: tk.add(ints(), 1, rounding_mode="RZ"), tk.TileTypeError, "does not apply"),
        (lambda: tk.exp(floats(), rounding_mode="RZ"), tk.TileTypeError, "FULL, APPROX"),
        (lambda: tk.exp2(floats(tk.float16), flush_to_zero=True), tk.TileTypeError, "float32"),
        (lambda: tk.sqrt(-1.0), tk.TileValueError, "no value"),
        (lambda: tk.floordiv(1, 0), tk.TileValueError, "no value"),
        (lambda: float(tk.bid(0)), tk.TileTypeError, "astype"),
        (lambda: max(floats()), tk.TileTypeError, "tilekit.max"),
        (lambda: 1 if ints() else 2, tk.TileTypeError, "must be a scalar"),
    ],
)
def test_misuse_is_explained(function, error, match):
    refuse(function, [], error, match)


def test_the_high_half_of_products():
    inputs = [random(16, dtype) for dtype in (np.int8, np.uint32, np.int64, np.uint64)]
    expected = tuple((x.astype(object) * ~x >> 8 * x.itemsize).astype(x.dtype) for x in inputs)
    check(lambda *tiles: tuple(tk.mulhi(x, ~x) for x in tiles), inputs, expected)


def test_functions_that_are_accurate_near_zero_and_in_the_tails():
    x = np.array([-80, -0.5, -1e-10, 0, 1e-10, 0.5, 3, 80], np.float32)
    wide = x.astype(np.float64)
    exact = np.expm1(wide), np.log1p(abs(wide)), np.vectorize(math.erf)(x), 1 / (1 + np.exp(-wide))

    def functions(x):
        return tk.expm1(x), tk.log1p(abs(x)), tk.erf(x), tk.sigmoid(x)

    check(functions, [x], tuple(y.astype(np.float32) for y in exact), rtol=1e-6)
