import numpy as np
import pytest

import tilekit as tk
from support.tiles import bfloat16, check, refuse


@pytest.mark.parametrize(
    "left, right, result",
    [
        (np.bool_, np.uint8, np.uint8),
        (np.int8, np.int64, np.int64),
        (np.uint32, np.uint16, np.uint32),
        (np.int64, np.float16, np.float16),
        (bfloat16, np.float32, np.float32),
        (np.float64, np.float16, np.float64),
    ],
)
def test_the_higher_category_wins_and_then_the_wider_dtype(left, right, result):
    total = np.full(4, 2, result)
    check(lambda x, y: (x + y, y + x), [np.ones(4, left), np.ones(4, right)], (total, total))


@pytest.mark.parametrize(
    "left, right", [(tk.int8, tk.uint8), (tk.uint32, tk.int64), (tk.float16, tk.bfloat16)], ids=str
)
def test_dtypes_with_nothing_in_common(left, right):
    refuse(lambda: tk.ones(4, left) + tk.ones(4, right), [], tk.TileTypeError, "no common dtype")


def test_python_numbers_are_loose_and_numpy_scalars_are_not():
    wide = np.int64(1)

    def mixed(byte, half, flag):
        return byte + (2 + 3) * 4, byte + 0.5, half * 3.0, flag + 1, byte + wide, byte + tk.int16(1)

    expected = np.int8(21), np.float32(1.5), np.float16(3), np.int32(2), np.int64(2), np.int16(2)
    check(mixed, [np.int8(1), np.float16(1), np.True_], expected)


def test_float_literals_keep_double_precision():
    x = np.array([1.0, -3.0, 0.3, 1e9])
    check(lambda t: (t * 0.7, t * 3e200, t * 5e-200), [x], (x * 0.7, x * 3e200, x * 5e-200))
    check(lambda: (tk.full(1, 0.1, tk.float64), tk.float64(0.1)), [], (np.array([0.1]), 0.1))


def test_a_constant_must_fit_the_integer_dtype_that_it_meets():
    refuse(lambda: tk.ones(4, tk.int8) + 128, [], tk.TileValueError, "out of range for int8")
    refuse(lambda: tk.ones(4, tk.uint32) > -1, [], tk.TileValueError, "out of range for uint32")
    refuse(lambda: tk.reshape(2**64, ()), [], tk.TileValueError, "does not fit")


@pytest.mark.parametrize(
    "dtype, value, error",
    [
        (np.int32, 1.5, tk.TileTypeError),
        (np.float16, np.float32(1), tk.TileTypeError),
        (np.uint32, np.int8(1), tk.TileTypeError),
        (np.bool_, 2, tk.TileTypeError),
        (np.uint8, 256, tk.TileValueError),
    ],
)
def test_a_store_never_narrows_silently(dtype, value, error):
    refuse(lambda x: tk.store(x, 0, value), [np.zeros(1, dtype)], error, np.dtype(dtype).name)


@pytest.mark.parametrize("bounds", [(9, 0, -2), (3, 8, -1), (4, 4, -1), (1, 9, 3)], ids=str)
def test_range_with_a_step_known_only_at_run_time(bounds):
    def digits(start, stop, step):
        visited = 0
        for k in range(start, stop, step):
            visited = visited * 10 + k
        return visited

    check(digits, [np.int32(bound) for bound in bounds], np.int32(digits(*bounds)))


def test_a_variable_has_one_type_where_paths_meet():
    def total():
        value = 0
        for _ in range(tk.bid(0)):
            value += 0.5
        return value + 1

    refuse(total, [], tk.TileTypeError, "`value` depends on the path taken")


def test_dtypes_are_equal_however_they_are_spelled():
    torch = pytest.importorskip("torch")
    spellings = (tk.float16, np.float16, np.dtype("f2"), torch.float16, "float16", "half")

    def made(x):
        tiles = ()
        for spelling in tk.static_iter(spellings):
            tiles += (tk.full(2, x.dtype == spelling and x.dtype != np.float32, spelling),)
        return tiles

    check(made, [np.float16(0)], (np.ones(2, np.float16),) * len(spellings))
    check(lambda x: tk.bool_(x.dtype in (None, "text")), [np.float16(0)], np.False_)
    refuse(lambda: tk.zeros(2, "complex64"), [], tk.TileTypeError, "not a dtype")
