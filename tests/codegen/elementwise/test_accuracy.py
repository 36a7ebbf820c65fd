"""Transcendental functions keep to the bounds in docs/numerics.md."""

import math

import numpy as np
import pytest

import tilekit as tk
from support.elementwise import FLOATS, constant, operation, run
from tilekit.ir.numerics import FORMATS, cast
from tilekit.ir.ops.arithmetic import Binary

# The interval to sample, and the greatest error of float32 in units in the last place.
UNARY = {
    "exp": (-100, 88, 2),
    "exp2": (-140, 127, 2),
    "expm1": (-3, 3, 1),
    "log": (0, 100, 1),
    "log2": (0, 100, 1),
    "log10": (0, 100, 2),
    "log1p": (-1, 3, 1),
    "rsqrt": (0, 100, 2),
    "sin": (-1000, 1000, 2),
    "cos": (-1000, 1000, 2),
    "tan": (-1000, 1000, 4),
    "asin": (-1, 1, 2),
    "acos": (-1, 1, 2),
    "atan": (-9, 9, 2),
    "sinh": (-9, 9, 3),
    "cosh": (-9, 9, 2),
    "tanh": (-4, 4, 2),
    "asinh": (-9, 9, 3),
    "acosh": (1, 9, 4),
    "atanh": (-0.99, 0.99, 3),
    "erf": (-3, 3, 2),
    "erfc": (-3, 3, 4),
    "gamma": (0.1, 8, 5),
    "lgamma": (3, 99, 6),
}
BINARY = {"pow": (0.1, 4, 4), "atan2": (-9, 9, 3), "hypot": (-9, 9, 3)}
SAMPLES = 200


def reference(function, *operands):
    return operands[0] ** -0.5 if function == "rsqrt" else getattr(math, function)(*operands)


def error_in_ulps(actual, exact, dtype):
    format, rounded = FORMATS[dtype], cast(exact, dtype)
    if actual == rounded:
        return 0
    exponent = max(math.frexp(rounded)[1] - 1 if rounded else -math.inf, format.least_exponent)
    return abs(actual - rounded) / 2.0 ** (exponent - format.fraction_bits)


def samples(low, high, dtype, arity):
    numbers = np.random.default_rng(0).uniform(low, high, size=(SAMPLES, arity)).tolist()
    return [tuple(cast(x, dtype) for x in case) for case in numbers]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_against_float64(dtype):
    functions = UNARY | BINARY
    arities = {name: 1 if name in UNARY else 2 for name in functions}
    cases = [case for low, high, _ in functions.values() for case in samples(low, high, dtype, 2)]
    results = run([operation(name, arity) for name, arity in arities.items()], dtype, cases)
    for position, (name, (_, _, bound)) in enumerate(functions.items()):
        own = slice(position * SAMPLES, (position + 1) * SAMPLES)
        errors = [
            error_in_ulps(actual, reference(name, *case[: arities[name]]), dtype)
            for case, actual in zip(cases[own], results[position][own])
        ]
        # In float64 the reference has an error of its own, which is greatest in `gamma`.
        assert max(errors) <= {16: 1, 32: bound, 64: bound + 6}[dtype.bitwidth], name


def test_special_values():
    names = ["exp", "exp2", "log", "tanh", "sin", "rsqrt"]
    numbers = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], "f4")
    results = run([operation(name, 1) for name in names], tk.float32, list(zip(numbers.tolist())))
    with np.errstate(all="ignore"):
        expected = [getattr(np, name)(numbers) for name in names[:-1]] + [1 / np.sqrt(numbers)]
    np.testing.assert_array_equal(results, expected)


def test_constant_exponents():
    exponents = [-2.0, -1.0, -0.5, 0.5, 2.0, 3.0, 4.0]
    makers = [lambda x, *_, n=n: Binary("pow", x, constant(n, x)) for n in exponents]
    cases = samples(0.1, 100, tk.float32, 1)
    for exponent, results in zip(exponents, run(makers, tk.float32, cases)):
        errors = [error_in_ulps(y, x**exponent, tk.float32) for (x,), y in zip(cases, results)]
        assert max(errors) <= 3, exponent


def test_fastmath_stays_close():
    names = "sqrt rsqrt exp exp2 log log2 log10 sin cos tan tanh pow".split()
    makers = [operation(name, 2 if name == "pow" else 1) for name in names]
    cases = samples(0.1, 1.4, tk.float32, 2)
    for name, actual in zip(names, run(makers, tk.float32, cases, fastmath=True)):
        expected = [reference(name, *case[: 2 if name == "pow" else 1]) for case in cases]
        relative = 2**-10 if name == "tanh" else 1e-5
        np.testing.assert_allclose(actual, expected, rtol=relative, atol=1e-6, err_msg=name)


@pytest.mark.gpu
def test_float32_matches_torch_bit_for_bit():
    torch = pytest.importorskip("torch")
    names = "exp exp2 log log2 sqrt rsqrt sin cos tan sinh cosh tanh pow atan2".split()
    cases = samples(-110, 110, tk.float32, 2) + samples(-2, 2, tk.float32, 2)
    x, y = torch.tensor(cases, dtype=torch.float32, device="cuda").T
    makers = [operation(name, 2 if name in BINARY else 1) for name in names]
    for name, actual in zip(names, run(makers, tk.float32, cases)):
        expected = getattr(torch, name)(*((x, y) if name in BINARY else (x,)))
        np.testing.assert_array_equal(actual, expected.tolist(), err_msg=name)
