import math

import numpy as np
import pytest

import tilekit as tk
from tilekit import simt
from tilekit.frontend.staging import builtin
from tilekit.ir.libdevice import prototypes
from tilekit.language.libdevice import call_libdevice
from tilekit.simt import libdevice
from tilekit.targets.libdevice import _library


def test_each_prototype_agrees_with_the_library():
    spelled = {tk.float32: "float", tk.float64: "double"}
    for name, (parameters, results) in prototypes().items():
        given, returned = (
            [spelled.get(t, f"i{t.bitwidth}") for t in each] for each in (parameters, results)
        )
        stores_all = f"void ({', '.join(given + ['ptr'] * len(results))})"
        returns_first = f"{returned[0]} ({', '.join(given + ['ptr'] * (len(results) - 1))})"
        actual = str(_library().get_function(f"__nv_{name}").global_value_type)
        assert actual in (stores_all, returns_first), name


def test_functions_of_floats_and_of_bits():
    @simt.jit
    def kernel(x, floats, integers):
        floats[0], floats[1] = libdevice.sincos(x[0])
        floats[2] = libdevice.cosf(x[0])
        floats[3], integers[0] = libdevice.frexp(x[1])
        floats[4] = libdevice.erfinv(math.erf(x[1] / 8))
        floats[5] = libdevice.fadd_ru(1, x[1] * 1e-20)
        floats[6] = libdevice.int2float_rd(-(2**24) - 1)
        integers[1] = libdevice.float2int_rd(-x[1] / 4)
        integers[2] = libdevice.umulhi(-1, -1)
        integers[3] = libdevice.sad(-4, x[1], 100)
        integers[4] = libdevice.byte_perm(0x33221100, 0x77665544, 0x1705)

    floats, integers = np.zeros(7), np.zeros(5, np.int64)
    kernel[1, 1](np.array([2.0**70, 6]), floats, integers)
    expected = [math.sin(2.0**70), math.cos(2.0**70), math.cos(2.0**70), 0.75, 0.75]
    np.testing.assert_allclose(floats[:5], expected, 1e-6)
    assert floats[5:].tolist() == [1 + 2.0**-23, -(2**24) - 2]
    assert integers.tolist() == [3, -2, -2, 110, 0x11770055]


def test_tiles_broadcast():
    @builtin
    def scaled(x):
        return tk.Tile(*call_libdevice("scalbnf", x.value, 3))

    @tk.kernel
    def kernel(x):
        tk.store(x, (0,), scaled(tk.load(x, (0,), (256,))))

    x = np.arange(256, dtype=np.float32)
    kernel[1](x)
    assert (x == 8 * np.arange(256)).all()


def test_a_wrong_call_is_refused():
    def kernel(x):
        x[0] = libdevice.hypot(x[0])

    with pytest.raises(tk.TileTypeError, match=r"hypot\(\) takes 2 arguments"):
        simt.jit(kernel)[1, 1](np.zeros(1))
    assert not hasattr(libdevice, "hypotenuse")
