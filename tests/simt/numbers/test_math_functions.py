import math

import numpy as np
import pytest

from support.threads import for_each, in_threads
from tilekit import simt

UNARY = """
    acos asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor gamma
    lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh trunc
""".split()
BINARY = "atan2 copysign fmod hypot log nextafter pow remainder".split()


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 2e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize("names, arity", [(UNARY, 1), (BINARY, 2)])
def test_math_functions(names, arity, dtype, tolerance):
    functions = tuple(getattr(math, name) for name in names)

    @simt.jit
    def kernel(inputs, out):
        for row, function in enumerate(functions):
            out[row] = function(*(inputs[0], inputs[1])[:arity])

    inputs, out = np.array([0.7, 0.3], dtype), np.zeros(len(names), dtype)
    kernel[1, 1](inputs, out)
    expected = [function(*inputs.tolist()[:arity]) for function in functions]
    np.testing.assert_allclose(out, expected, rtol=tolerance)


EDGES = np.array([0.0, -0.0, 1.0, -2.75, 5e-324, 1e-310, 1.7e308, math.inf, -math.inf, math.nan])


@pytest.mark.parametrize(
    "function",
    [
        math.isnan,
        math.isinf,
        math.isfinite,
        lambda x: math.frexp(x)[0],
        lambda x: math.frexp(x)[1],
        lambda x: math.modf(x)[0],
        lambda x: math.modf(x)[1],
        lambda x: math.ldexp(x, -1030),
        lambda x: round(x, 1),
    ],
)
def test_functions_of_special_values(function):
    np.testing.assert_array_equal(for_each(function, EDGES), list(map(function, EDGES.tolist())))


def test_round_takes_ties_to_even():
    assert for_each(round, np.array([0.5, 1.5, -2.5]), dtype=int).tolist() == [0, 2, -2]


@pytest.mark.parametrize("digits", [-400, -5, -1, 0, 2, 400])
def test_round_to_digits(digits):
    floats = np.array([123456.0, -987654.321, 0.125, 3e-7, 1e22, 0.0])
    integers = np.array([123456, -987654, 25, 35, 0, *[2**62 + 1] * (digits >= 0)])
    for x in floats, integers:
        expected = [round(number, digits) for number in x.tolist()]
        assert for_each(lambda n: round(n, digits), x, dtype=x.dtype).tolist() == expected
        assert for_each(round, x, np.full(len(x), digits), dtype=x.dtype).tolist() == expected


def test_numpy_spellings():
    x = np.array([0.25, -0.5])
    np.testing.assert_allclose(
        for_each(lambda x: np.arctan(np.sqrt(np.abs(x))), x), np.arctan(np.sqrt(np.abs(x)))
    )


def test_a_constant_outside_the_domain_is_nan():
    assert math.isnan(in_threads(lambda t: math.sqrt(-1.0), 1, float)[0])


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_bit_functions_work_in_the_width_of_the_dtype(dtype):
    x, width = np.array([0, 1, 0xF0, 0x80000000], dtype), 8 * dtype().itemsize
    texts = [f"{n:0{width}b}" for n in x]
    assert for_each(simt.popc, x).tolist() == [text.count("1") for text in texts]
    assert for_each(simt.clz, x).tolist() == [width - len(text.lstrip("0")) for text in texts]
    assert for_each(simt.ffs, x).tolist() == [0, 1, 5, 32]
    assert for_each(simt.brev, x, dtype=dtype).tolist() == [int(text[::-1], 2) for text in texts]


def test_fma_rounds_once():
    x = np.array([1 + 2.0**-30])
    assert for_each(lambda x: simt.fma(x, x, -(1 + 2.0**-29)), x)[0] == 2.0**-60


def test_selp():
    assert in_threads(lambda t: simt.selp(t, 3, 0.5), 2, float) == [0.5, 3]


def test_the_limits_of_a_dtype_are_constants():
    assert for_each(lambda x: np.finfo(x.dtype).max, np.zeros(1, np.float16))[0] == 65504
    assert in_threads(lambda t: np.iinfo(np.int16).min, 1) == [-(2**15)]


def test_a_floor_serves_as_an_index():
    assert in_threads(lambda t: (5, 6)[math.floor(t / 2)], 4) == [5, 5, 6, 6]
