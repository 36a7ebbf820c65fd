import math

import numpy as np
import pytest

import tilekit as tk
from tilekit import simt
from tilekit.simt import float32, int32


def fill(x, value):
    staged = simt.shared.array(5, float32)
    staged[simt.threadIdx.x] = value
    x[simt.threadIdx.x] = staged[simt.threadIdx.x]


def test_any_spelling_of_a_signature_finds_its_overload():
    kernel = simt.jit(fill).specialize(np.ones(3, np.float32), np.int32(1))
    assert kernel.specialized and kernel.get_shared_mem_per_block() == 20
    overload = kernel.overloads[float32[:], int32]
    assert kernel.inspect_asm("void(f4[::1], i4)") == overload.ptx
    assert overload.max_cooperative_grid_blocks((16, 16)) >= 1
    assert (float32[:], float32) not in kernel.overloads


def test_a_launch_that_converts_its_numbers_counts_as_the_declared_overload():
    kernel = simt.jit("void(float32[:], int32)")(fill)
    kernel[1, 4](np.ones(16, np.float32), 1)
    assert len(kernel.overloads) == len(kernel.signatures) == 1
    assert ".entry" in kernel.inspect_asm()[kernel.signatures[0]]


def test_constant_memory_is_counted():
    table = np.arange(32)

    @simt.jit("void(int64[:])")
    def look_up(x):
        x[0] = table[x[0]]

    assert look_up.get_const_mem_size() == table.nbytes


def test_a_kernel_compiles_to_ptx():
    ptx, result = simt.compile_ptx(fill, (float32[:], int32), cc=(8, 0))
    assert ".entry fill(" in ptx and ".target sm_80" in ptx and result == simt.void


def test_a_device_function_compiles_for_either_abi():
    def root(x, y):
        return math.sqrt(x + y)

    ptx, result = simt.compile(root, (float32, float32), abi_info={"abi_name": "other"})
    assert "(.param .b32 func_retval0) other(" in ptx and result is float32
    assert "sqrt.rn.f32" in ptx and ".entry" not in ptx and ".local" not in ptx
    ptx, result = simt.compile_ptx(root, "float64(float32, float32)", device=True)
    assert "st.b64" in ptx and result is tk.float64  # The address may be in any space.
    with pytest.raises(tk.TileError, match="passes real numbers"):
        simt.compile(fill, (float32[:], int32))


@pytest.mark.gpu
@pytest.mark.parametrize("abi", ["c", "numba"])
def test_a_compiled_device_function_can_be_linked(abi):
    signature = "int16(float32, int32)"
    ptx, _ = simt.compile(lambda x, n: x * n, signature, abi=abi, abi_info={"abi_name": "times"})
    times = simt.declare_device("times", signature, link=simt.PTXSource(ptx), abi=abi)

    @simt.jit
    def call(out):
        out[0] = times(out[0], -3)

    out = np.full(1, 2.5, np.float32)
    call[1, 1](out)
    assert out[0] == -7
