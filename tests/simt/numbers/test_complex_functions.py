import cmath
import itertools
import math

import numpy as np
import pytest

from tilekit import simt

PARTS = [0.0, 1e-310, 1e-20, 0.6, 1.0, 2.5, 85.0, 709.9, 1e200, 1.7e308, math.inf]
PARTS += [math.nan, *(-part for part in PARTS)]
POINTS = np.array([complex(*pair) for pair in itertools.product(PARTS, PARTS)])
NAMES = "exp log log10 sqrt sinh cosh tanh asinh acosh atanh sin cos tan asin acos atan".split()
FUNCTIONS = tuple(getattr(cmath, name) for name in NAMES)
UFUNCS = np.exp2, np.expm1, np.log2, np.log1p, np.square, np.conj, np.rint, np.arctan, np.abs
PAIRWISE = np.less, np.greater_equal, np.maximum, np.fmin, np.logical_xor, np.power, np.divide


@simt.jit
def tabulate(functions, out, *operands):
    i = simt.grid(1)
    for column, function in enumerate(functions):
        out[i, column] = function(*[x[i] for x in operands])


def test_cmath_at_ordinary_and_special_points():
    out = np.zeros((len(POINTS), len(FUNCTIONS)), complex)
    tabulate[len(POINTS), 1](FUNCTIONS, out, POINTS)
    for (z, function), got in zip(itertools.product(POINTS.tolist(), FUNCTIONS), out.flat):
        try:
            expected = function(z)
        except (ValueError, OverflowError):
            assert not cmath.isfinite(got), (function, z)
            continue
        if not cmath.isnan(z):  # Versions of Python differ on a zero beside a NaN.
            for ours, theirs in (got.real, expected.real), (got.imag, expected.imag):
                assert math.isclose(ours, theirs, rel_tol=1e-13, abs_tol=1e-307), (function, z)
                assert np.signbit(ours) == np.signbit(theirs) or cmath.isinf(z), (function, z)


def test_ufuncs_in_single_precision():
    x, y = np.array([[0.5 - 1.5j, -2.25 + 0.5j, 3j], [0.5 + 1j, 1 - 1j, 3j]], np.complex64)
    for functions, operands in (UFUNCS, [x]), (PAIRWISE, [x, y]):
        out = np.zeros((3, len(functions)), np.complex64)
        tabulate[1, 3](functions, out, *operands)
        np.testing.assert_allclose(out.T, [f(*operands) for f in functions], 1e-5)


def test_polar_coordinates_and_real_arguments():
    @simt.jit
    def compute(x, out):
        z = cmath.sqrt(x[0])
        out[:] = z, cmath.rect(*cmath.polar(z + 1)), np.angle(z, deg=True), cmath.isclose(z, 2j)

    out = np.zeros(4, complex)
    compute[1, 1](np.array([-4.0]), out)
    assert out == pytest.approx([2j, 1 + 2j, 90, 1])
