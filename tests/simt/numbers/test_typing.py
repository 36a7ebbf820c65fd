import math
import operator

import numpy as np
import pytest

import tilekit as tk
from support.threads import for_each, in_threads, run_alone
from tilekit import simt


def dtype_of(function, *arguments):
    found = []

    def kernel(*values):
        result = function(*values)
        tk.static_eval(found.append(result.dtype))

    kernel = simt.jit(kernel)
    kernel.trace(kernel.read_arguments([arguments]).signature, tk.arch.Arch(90))
    return found[-1].name


def accumulate(first):
    def total(x):
        result = first
        for _ in range(simt.blockDim.x):
            result += x
        return result

    return total


def greatest(first):
    def search(x):
        result = first
        for row in range(simt.blockDim.x):
            for _ in range(row):
                if x > result:
                    result = x
        return result

    return search


i8, i32, u8, u32, u64 = np.int8(1), np.int32(1), np.uint8(1), np.uint32(1), np.uint64(1)
f16, f32 = np.float16(1), np.float32(1)


@pytest.mark.parametrize(
    "function, arguments, expected",
    [
        (lambda x: x, [1], "int64"),
        (lambda x: x, [1.0], "float64"),
        (lambda x: x, [True], "bool_"),
        (operator.add, [i32, i32], "int64"),
        (operator.add, [True, True], "int64"),
        (operator.sub, [u8, u8], "uint64"),
        (lambda x, y: x + y - 255, [u8, u8], "int64"),
        (operator.xor, [u64, u8], "uint64"),
        (lambda x, y: x | y << 8, [u64, u8], "uint64"),
        (operator.mul, [f32, np.uint16(1)], "float64"),
        (max, [f32, np.uint16(1)], "float32"),
        (max, [i8, u8], "int16"),
        (max, [i32, u32], "int64"),
        (round, [i8], "int64"),
        (operator.mul, [u32, u32], "uint64"),
        (operator.mul, [u64, i32], "int64"),
        (lambda x: x - 1, [u32], "int64"),
        (lambda x: x * 3, [u64], "uint64"),
        (operator.truediv, [i32, i32], "float64"),
        (operator.mul, [f32, i32], "float64"),
        (operator.mul, [f32, i8], "float32"),
        (operator.mul, [f32, 1.0], "float64"),
        (operator.mul, [f32, f16], "float32"),
        (lambda x: x * 0.5, [f32], "float64"),
        (lambda x: x + 1, [f16], "float64"),
        (lambda x: x * 10**30, [f32], "float64"),
        (lambda x: x * True, [f32], "float32"),
        (lambda x: x**2, [f32], "float32"),
        (lambda x: x**0.5, [f32], "float64"),
        (math.degrees, [f32], "float32"),
        (math.pow, [f32, i32], "float32"),
        (lambda x: math.pow(x, 2), [f32], "float64"),
        (lambda x: x - 1, [u64], "uint64"),
        (lambda x: x * x - 1, [u64], "uint64"),
        (lambda x: x % 3 - 1, [u64], "int64"),
        (lambda x: (x & 255) - 128, [u64], "int64"),
        (lambda x: simt.popc(x) - 32, [u64], "int64"),
        (lambda x: (x + x if x else x * x) - 9, [u8], "int64"),
        (lambda x: accumulate(u8)(x) - 9, [u8], "int64"),
        (lambda x: accumulate(u8)(x) - 9, [u64], "uint64"),
        (lambda x: np.uint64(x) - 1, [u32], "uint64"),
        (greatest(0), [u64], "uint64"),
        (greatest(-1), [u64], "float64"),
        (lambda x: greatest(0)(x / 2), [u64], "float64"),
        (lambda x: x + -1, [u64], "int64"),
        (lambda x: max(x, 0), [u64], "uint64"),
        (lambda x: x if x else -1, [u64], "float64"),
        (max, [u64, 1], "float64"),
        (int, [u8], "int64"),
        (float, [f32], "float64"),
        (np.add, [u8, u8], "uint8"),
        (np.add, [u8, i8], "int16"),
        (np.add, [f32, i32], "float32"),
        (np.add, [f16, f16], "float16"),
        (np.sqrt, [i8], "float32"),
        (np.sqrt, [i32], "float64"),
        (lambda x: np.add(x, 1), [u8], "int64"),
        (lambda x: np.add(x, 1), [u64], "uint64"),
        (lambda x: np.add(x, 1.0), [f32], "float64"),
        (lambda x: x * 0.5, [i32], "float64"),
        (operator.pow, [f32, 1], "float32"),
        (operator.and_, [True, True], "bool_"),
        (operator.lshift, [u32, i32], "uint64"),
        (operator.neg, [i8], "int64"),
        (abs, [i8], "int8"),
        (min, [i32, i8], "int32"),
        (lambda x: max(x, 0), [f32], "float64"),
        (math.sqrt, [f32], "float32"),
        (math.sqrt, [i32], "float64"),
        (int, [f32], "int64"),
        (round, [f32], "int64"),
        (float, [i32], "float64"),
        (lambda x: x if x > 0 else 0.0, [f32], "float64"),
        (lambda x, y: x if x > 0 else y, [i32, f32], "float64"),
        (accumulate(0), [f32], "float64"),
        (accumulate(f32), [f32], "float32"),
        (lambda: simt.threadIdx.x, [], "int32"),
        (lambda: simt.grid(1), [], "int64"),
    ],
)
def test_result_dtype(function, arguments, expected):
    assert dtype_of(function, *arguments) == expected


OPERATORS = "add sub mul truediv floordiv mod and_ or_ xor lt le gt ge eq ne".split()


@pytest.mark.parametrize("name", OPERATORS)
def test_integer_operators_are_pythons(name):
    function = getattr(operator, name)
    x = np.array([7, -7, 7, -7, 2**31 - 1, -(2**31), 0], np.int32)
    y = np.array([2, 2, -2, -2, 2**20, -1, 5], np.int32)
    assert for_each(function, x, y).tolist() == list(map(function, x.tolist(), y.tolist()))


def test_float_floor_division_is_pythons():
    x, y = np.array([1.0, -1.0, 7.5, -7.5]), np.array([0.1, 0.1, -2.0, -2.0])
    assert for_each(operator.floordiv, x, y).tolist() == [9.0, -10.0, -4.0, 3.0]
    np.testing.assert_array_equal(for_each(operator.mod, x, y), x % y)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_floor_division_at_the_edges(dtype):
    greatest = float(np.finfo(dtype).max)
    numbers = [0.0, 0.1, 1.0, 3.0, 1000.0, 0.6 * greatest, greatest, math.inf]
    numbers = np.array([*numbers, *np.negative(numbers), math.nan], dtype)
    x, y = (each.ravel() for each in np.meshgrid(numbers, numbers))
    with np.errstate(all="ignore"):
        expected = x // y
    actual = for_each(operator.floordiv, x, y, dtype=dtype)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def test_unsigned_and_negative_numbers_compare_by_value():
    x, y = np.array([2**63, 1, 2**64 - 1], np.uint64), np.array([1, -1, -1])
    assert for_each(lambda x, y: x > y and y < x and x != y, x, y).all()


def test_a_hash_keeps_all_64_bits():
    x = np.array([1, 2**63 + 5], np.uint64)
    hashed = for_each(lambda x: (x * 0x9E3779B97F4A7C15 + 1) >> 33, x, dtype=np.uint64)
    assert hashed.tolist() == [(n * 0x9E3779B97F4A7C15 + 1) % 2**64 >> 33 for n in x.tolist()]


def test_divergent_loops_and_early_exits():
    def collatz_steps(t):
        n, steps = t + 1, 0
        while True:
            if n == 1:
                return steps
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1

    assert in_threads(collatz_steps, 70) == list(map(collatz_steps, range(70)))


def test_and_and_or_give_an_operand():
    assert in_threads(lambda t: (t and 5) or 9, 2) == [9, 5]


def test_a_variable_may_be_assigned_on_some_paths_only():
    def last_divisor(t):
        for candidate in range(1, t + 2):
            if 12 % candidate == 0:
                found = candidate
        return found

    assert in_threads(last_divisor, 8) == [1, 2, 3, 4, 4, 6, 6, 6]


def test_a_tuple_takes_a_run_time_index():
    assert in_threads(lambda t: (1, 2.5, 4)[t - 3], 6, float) == [1, 2.5, 4] * 2


class NumbaType:
    __module__ = "numba.core.types.scalars"
    name = "int8"


@pytest.mark.parametrize("dtype", [np.int8, tk.int8, NumbaType()])
def test_a_dtype_is_a_cast_in_any_spelling(dtype):
    def through_an_array(t):
        array = simt.local.array(1, dtype)
        array[0] = t + 200
        return array[0] + dtype(t + 200) + array.dtype.type(t + 200)

    assert in_threads(through_an_array, 1) == [3 * -56]


def test_a_scalar_views_its_bits():
    bits = for_each(lambda x: x.view(np.int32), np.array([1.0], np.float32), dtype=np.int64)
    assert bits[0] == 0x3F800000


@pytest.mark.parametrize(
    "body, message",
    [
        (lambda x: x[x[0]], "an index must be an integer"),
        (lambda x: x + 1, "must be a number"),
        (lambda x: x[0] & 1, "takes integers and bools"),
        (lambda x: x[0] @ x[1], "has no `@`"),
        (lambda x: math.sqrt(x[0], 2), r"^sqrt\(\) cannot be called with 2 arguments"),
        (lambda x: np.sum(x, keepdims=True), r"^sum\(\) has no keyword argument `keepdims`"),
        (lambda x: x[0, 0], "has 1 axes, but got 2"),
        (lambda x: x[0][0], "is not an array"),
        (lambda x: print(tk.arange(4, dtype=tk.int32)), "computes with scalars"),
        (lambda x: simt.shared.array(x.size, np.int32), "must be a constant integer"),
    ],
)
def test_type_errors_name_the_line(body, message):
    with pytest.raises(tk.TileTypeError, match=message) as caught:
        run_alone(body, np.zeros(3))
    assert caught.value.location.line == body.__code__.co_firstlineno


def test_a_tile_kernel_has_no_threads():
    with pytest.raises(tk.TileTypeError, match="is for thread kernels"):
        tk.kernel(lambda: print(simt.threadIdx.x))[1]()


def test_isinstance_and_type_see_the_dtype():
    def kernel(out, count, x):
        out[:4] = (
            isinstance(count, int),
            isinstance(count, (float, bool)),
            isinstance(x, np.float32),
            isinstance(out, np.ndarray),
        )
        out[4] = type(count)(x)

    out = np.zeros(5)
    run_alone(kernel, out, 3, np.float32(2.5))
    assert out.tolist() == [1, 0, 1, 1, 2]


def test_the_attributes_of_a_number():
    x = np.array([-128, -3, 7], np.int8)
    assert for_each(lambda n: n.bit_count(), x).tolist() == [1, 2, 3]
    assert for_each(lambda n: n.real + n.imag, x).tolist() == x.tolist()


@pytest.mark.parametrize("function", [operator.invert, operator.neg])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
def test_an_unsigned_number_flips_in_its_own_width(function, dtype):
    x = np.array([0, 1, 200], dtype)
    assert for_each(function, x).tolist() == function(x).tolist()


def test_is_compares_a_bool_with_true_and_false():
    def compare(t):
        found = t > 0
        return (found is True) + 2 * (found is not False) + 4 * (t is True)

    assert in_threads(compare, 2) == [0, 3]
    with pytest.raises(tk.TileTypeError, match="use `==`"):
        in_threads(lambda t: t is simt.blockDim.x, 1)


def test_integer_division_by_zero_fails_under_debug():
    def kernel(x):
        x[2] = x[0] % x[1]

    x = np.array([5, 0, 7])
    with pytest.raises(tk.TileAssertionError, match="division by zero"):
        run_alone(kernel, x, debug=True)
    assert x[2] == 7


def test_a_wide_division_takes_a_short_way_for_small_numbers():
    @simt.jit
    def divide(x, y, out):
        i = simt.grid(1)
        out[i, 0], out[i, 1] = divmod(x[i], y[i])

    edges = [-(2**63), -(2**32) - 1, -7, -1, 0, 1, 3, 2**32 - 1, 2**32, 2**63 - 1]
    x, y = (each.ravel() for each in np.meshgrid(edges, edges))
    out = np.empty((x.size, 2), np.int64)
    divide[1, x.size](x, y, out)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out.T, np.divmod(x, y))
    assert "div.u32" in divide.compile(x, y, out).ptx


def test_a_whole_power_is_a_few_multiplications():
    @simt.jit
    def constant(x):
        x[0], x[1] = x[0] ** 12, x[1] ** -3

    @simt.jit
    def variable(x, n):
        x[simt.grid(1)] **= n[simt.grid(1)]

    x = np.array([-1.1, -1.1], np.float32)
    constant[1, 1](x)
    np.testing.assert_allclose(x, [1.1**12, -(1.1**-3)], rtol=1e-6)
    assert "bra" not in constant.compile(x).ptx
    x, n = np.full(7, -1.01), np.array([0, 1, 7, -6, 100, 101, -1001])
    variable[1, 7](x, n)
    np.testing.assert_allclose(x, (-1.01) ** n, rtol=1e-13)
