import numpy as np
import pytest

import tilekit as tk
from tilekit import simt

X = np.array([1 + 2j, -3.5 + 0.25j, 0.5 - 4j, -1 - 1j])
Y = np.array([2 - 1j, 0.5 + 3j, -2 + 0j, 3 + 0j])


def formulas(x, y, c):
    return (
        *(x + y, x - 1, 2 * x * y, x / y, 1j / x, -x, x.conjugate(), x * c),
        *(x**2, x**-3, x**0, x**y, 2**x, abs(x), x == y, x != 1 + 2j, complex(x.imag, y.real)),
    )


@pytest.mark.parametrize("dtype, tolerance", [(np.complex64, 1e-5), (np.complex128, 1e-14)])
def test_operators_give_pythons_results(dtype, tolerance):
    @simt.jit
    def compute(x, y, c, out):
        i = simt.grid(1)
        out[i] = formulas(x[i], y[i], c)

    expected = [formulas(complex(x), complex(y), 3j) for x, y in zip(X, Y)]
    out = np.zeros_like(expected)
    compute[1, 4](X.astype(dtype), Y.astype(dtype), dtype(3j), out)
    np.testing.assert_allclose(out, expected, tolerance)


def test_a_variable_widens_to_a_complex_number():
    @simt.jit
    def total(x, out):
        staged = simt.shared.array(4, np.complex64)
        staged[:] = x
        result, narrow = 0, np.float32(0)
        for z in staged:
            result += z * Y[1]
            narrow = z if z.real > 0 else narrow
        assert isinstance(result, complex) and isinstance(narrow, np.complex64)
        out[0], out[1] = result, narrow
        simt.atomic.add(out.imag, 2, 1.5)
        out.real[2] = x.view(np.float64)[3]

    out = np.zeros(3, complex)
    total[1, 1](X, out)
    assert out.tolist() == [X.sum() * Y[1], X[2], 0.25 + 1.5j]


def test_an_element_is_one_access():
    @simt.jit
    def turn(x, out):
        i = simt.grid(1)
        out[i] = x[i] * 1j

    ptx = turn.compile(X, X.copy(), arch="sm_90").ptx
    assert ptx.count("ld.global") == ptx.count("ld.global.nc.v2") == 1
    assert ptx.count("st.global") == ptx.count("st.global.v2") == 1


def test_printing(capfd):
    @simt.jit
    def show(z):
        print(z, f"{z:.1f}")

    show[1, 1](1 - 2j)
    simt.synchronize()
    assert capfd.readouterr().out == "(1.000000-2.000000j) 1.0-2.0j\n"


@pytest.mark.parametrize(
    "body, problem",
    [
        (lambda x: x[0] < x[1], "does not take <complex128> and <complex128>"),
        (lambda x: x.real.fill(x[0]), "must be a real number"),
        (lambda x: simt.atomic.add(x, 0, 1), "no atomic updates of complex128"),
    ],
)
def test_what_needs_a_real_number_says_so(body, problem):
    with pytest.raises(tk.TileTypeError, match=problem):
        simt.jit(lambda x: (body(x), None)[1]).compile(X)
