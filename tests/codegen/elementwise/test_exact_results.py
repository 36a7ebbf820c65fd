"""An op with one right answer gives it both folded and at run time."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

import tilekit as tk
from support.elementwise import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    constant,
    conversion,
    differences,
    edge_pairs,
    edge_values,
    exact_functions,
    folded,
    operation,
    run,
)
from tilekit.ir.numerics import FORMATS, cast, decode, encode, represent
from tilekit.ir.ops.arithmetic import Binary, Compare


def comparison(predicate):
    return lambda x, y, *_: Compare(predicate, x, y)


def assert_agree(makers, dtype, cases):
    for (name, make), actual in zip(makers.items(), run(list(makers.values()), dtype, cases)):
        expected = [folded(make, dtype, case) for case in cases]
        assert differences(cases, actual, expected) == [], name


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_arithmetic_and_comparisons(dtype):
    makers = {name: operation(name, arity) for name, arity in exact_functions(dtype).items()}
    makers |= {name: comparison(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    assert_agree(makers, dtype, edge_pairs(dtype))


@pytest.mark.parametrize("dtype", [tk.int8, tk.int32, tk.uint32, tk.int64, tk.float32], ids=str)
def test_a_constant_on_the_right(dtype):
    def by(function, number):
        return lambda x, *_: Binary(function, x, constant(represent(number, dtype), x))

    functions = ["floordiv", "ceildiv", "mod", "shl", "shr", "pow"]
    makers = {
        (function, number): by(function, number)
        for function in (["div"] if dtype.is_float else functions)
        for number in (0, -1, 5, 8, 100, -3, 2 ** (dtype.bitwidth - 1))
    }
    assert_agree(makers, dtype, list(zip(edge_values(dtype, random=50))))


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_casts(source):
    numbers = edge_values(source, random=200)
    if source.bitwidth <= 8:
        numbers = [decode(bits, source) for bits in range(2**source.bitwidth)]
    assert_agree({target: conversion(target) for target in NUMBERS}, source, list(zip(numbers)))


def around_ties(source, target):
    """Numbers of `source` at and beside those of `target`, and the midpoints between them."""
    half = 1 << FORMATS[source].fraction_bits - FORMATS[target].fraction_bits - 1
    least = decode(1 << FORMATS[target].padding_bits, target)
    for number in [*edge_values(target, random=20), least / 2, least * 1.5]:
        for step in (-half, -1, 0, 1, half - 1, half, half + 1):
            yield decode((encode(number, source) + step) % 2**source.bitwidth, source)


@pytest.mark.parametrize("source", [tk.float32, tk.float64], ids=str)
@pytest.mark.parametrize("rounding", ["rn", "rz", "rm", "rp", "ra"])
def test_casts_with_a_rounding_mode(source, rounding):
    targets = [dtype for dtype in FORMATS if dtype not in (source, tk.float64)]
    numbers = {repr(x): x for target in targets for x in around_ties(source, target)}
    makers = {target: conversion(target, rounding) for target in targets}
    assert_agree(makers, source, list(zip(numbers.values())))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_directed_rounding_against_fractions(dtype):
    references = {
        "add": lambda x, y, z: x + y,
        "sub": lambda x, y, z: x - y,
        "mul": lambda x, y, z: x * y,
        "div": lambda x, y, z: x / y,
        "fma": lambda x, y, z: x * y + z,
        "sqrt": lambda x, y, z: Fraction(math.isqrt(int(x * 4**200)), 2**200),
    }
    random = np.random.default_rng(0)
    numbers = random.normal(size=(100, 3)) * 2.0 ** random.integers(-3, 4, size=(100, 3))
    cases = [(abs(x), y, z) for x, y, z in np.vectorize(cast)(numbers, dtype).tolist()]
    variants = list(itertools.product(references, ["rn", "rz", "rm", "rp"]))
    makers = [operation(name, 1 if name == "sqrt" else 2, mode) for name, mode in variants]
    for (name, mode), actual in zip(variants, run(makers, dtype, cases)):
        # Enough digits, and an odd last one, stand in for a fraction that has no end in binary.
        exact = [references[name](*map(Fraction, case)) * 2**300 for case in cases]
        finite = [Fraction(math.floor(x) | (x.denominator > 1), 2**300) for x in exact]
        assert actual == [decode(encode(x, dtype, mode), dtype) for x in finite], (name, mode)


def test_float16_fma_rounds_once():
    # The product is a tie, which only the addend, far below float32's last digit, breaks.
    cases = [(683.0, 3.0, 2.0**-24), (683.0, 3.0, -(2.0**-24))]
    assert run([operation("fma", 3)], tk.float16, cases) == [[2050.0, 2048.0]]


def test_flush_to_zero():
    def flush(x):
        return math.copysign(0, x) if abs(x) < 2.0**-126 else x

    numbers = [1e-40, -1e-40, 1.5e-38, -1.4e-38, 0.25, 1e30, -3.0]
    cases = list(itertools.product([cast(x, tk.float32) for x in numbers], repeat=2))
    functions = ["add", "sub", "mul", "div", "min", "max_nan"]
    results = run([operation(name, 2, flush=True) for name in functions], tk.float32, cases)
    for name, actual in zip(functions, results):
        plain = operation(name, 2)
        expected = [flush(folded(plain, tk.float32, map(flush, case))) for case in cases]
        assert differences(cases, actual, expected) == [], name


@pytest.mark.parametrize("dtype", [tk.float16, tk.float32, tk.float64], ids=str)
def test_functions_that_are_exact_but_not_folded(dtype):
    def remainder(x, y):
        return math.nan if y == 0 or math.isinf(x) else math.remainder(x, y)

    cases = edge_pairs(dtype)
    x, y = np.array(cases, dtype.name).T
    with np.errstate(all="ignore"):
        stepped = np.where(x == y, y, np.nextafter(x, y))
        expected = [np.fmod(x, y).tolist(), stepped.tolist(), [remainder(*case) for case in cases]]
    makers = [operation(name, 2) for name in ("fmod", "nextafter", "remainder")]
    for actual, wanted in zip(run(makers, dtype, cases), expected):
        assert differences(cases, actual, wanted) == []


@pytest.mark.parametrize("name", ["floordiv", "mod"])
def test_every_pair_of_int8_divides_as_in_numpy(name):
    function = getattr(operator, name)

    @tk.kernel
    def table(numbers, out):
        x = tk.load(numbers, (tk.bid(0),), (4,))
        tk.store(out, (tk.bid(0), 0), function(x[:, None], tk.load(numbers, (0,), (256,))))

    numbers, out = np.arange(-128, 128, dtype=np.int8), np.zeros((256, 256), np.int8)
    table[64](numbers, out)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, function(numbers[:, None], numbers))
