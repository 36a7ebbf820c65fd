import collections
import pickle

import numpy as np
import pytest

import tilekit as tk
from support.threads import in_threads
from tilekit import simt


@simt.jit
def scale(x, factor=2):
    i = simt.grid(1)
    if i < x.size:
        x[i] *= factor


@simt.jit
def power(x, exponent: tk.Constant[int]):
    if simt.grid(1) == 0:
        base = x[0]
        for _ in range(exponent - 1):
            x[0] *= base


def test_a_kernel_with_a_constant_launches_in_each_way():
    x = np.array([5], np.float32)
    compiled = tk.CompiledKernel.deserialize(power.compile(x, 3).serialize())
    for launch in (power[1, 1], power.forall(1), compiled[1, 1], compiled.forall(1)):
        x[0] = 5
        launch(x, 3)
        assert x[0] == 125


@pytest.mark.parametrize("count", [0, 1, 1025])
def test_forall_covers_its_count(count):
    x = np.ones(count)
    scale.forall(count)(x)
    scale.forall(count, tpb=7)(x, factor=1.5)
    assert (x == 3).all()


@pytest.mark.gpu
def test_forall_fits_its_blocks_to_the_registers():
    def kernel(x, block):
        held = simt.local.array(100, x.dtype)
        held[:] = x
        simt.syncthreads()
        x[:] = held[::-1]
        block[0] = simt.blockDim.x

    block = np.zeros(1, np.int32)
    simt.jit(kernel).forall(1)(np.zeros(100), block)
    assert block[0] % 32 == 0 and 0 < block[0] < 1024


def test_repeated_launches_on_device_arrays():
    x, stream = simt.to_device(np.ones(100)), simt.stream()
    for count in (100, 100, 100, 100):
        scale.forall(count, stream=stream)(x)
        scale[2, 64, stream](x[::2], 0.5)
    stream.synchronize()
    assert x.copy_to_host().tolist() == [1, 16] * 50


@pytest.mark.parametrize(
    "launch, message",
    [
        (lambda x: scale(x), "without a launch configuration"),
        (lambda x: scale[4](x), r"kernel\[blocks, threads\]"),
        (lambda x: tk.launch(None, (1,), scale, (x,)), r"kernel\[blocks, threads\]"),
        (lambda x: scale[1, 2048](x), "must be from 0 to 1024"),
        (lambda x: scale[1, (64, 32)](x), "1 to 1024 threads, not 2048"),
        (lambda x: scale[1.5, 32](x), "must be an integer"),
        (lambda x: scale.forall(-1)(x), "cannot launch -1 threads"),
        (lambda x: scale[1, 1]([x]), "is a list"),
        (lambda x: scale[1, 1](x.astype(object)), "object are not supported"),
    ],
)
def test_bad_launches(launch, message):
    with pytest.raises(tk.TileError, match=message):
        launch(np.ones(4))


def test_a_signature_converts_numbers_and_checks_arrays():
    @simt.jit(["void(float64[:], float32)", "(int32[::1], i4)"], cache=True, opt=False)
    def store(x, value):
        x[0] = value

    for kernel in (store, pickle.loads(pickle.dumps(store)), store.replace_hints(debug=True)):
        x = np.zeros(1)
        kernel[1, 1](x, 0.1)
        assert x[0] == np.float32(0.1)
    store[1, 1](np.zeros(1, np.int32), 3)
    with pytest.raises(TypeError, match=r"declared to take \(float64\[:\], float32\)"):
        store[1, 1](np.zeros((1, 1)), 0.1)


@pytest.mark.parametrize("signature", ["void(float33[:])", "void(", 3])
def test_bad_signatures(signature):
    with pytest.raises(TypeError, match="is not a function or a signature"):
        simt.jit(signature)


def test_kernels_call_functions_however_they_are_declared():
    @simt.jit("uint8(int32, int32)", device=True, inline=True)
    def wrapping_sum(a, b=250):
        return a + b

    @simt.jit
    def pair(a):
        return a, 2 * a

    assert in_threads(lambda t: wrapping_sum(pair(t)[1] + 0.5), 4) == [250, 252, 254, 0]
    with pytest.raises(TypeError, match="is a device function"):
        wrapping_sum(1, 2)


def test_inspection_is_shared_with_tile_kernels():
    kernel = simt.jit(lineinfo=True)(power.py_func)
    for value in (1.0, 2.0):
        kernel[1, 1](np.array([value]), 4)
    (ptx,) = kernel.inspect_ptx().values()
    assert ".entry power" in ptx and ".loc" in ptx
    assert kernel.stats.hits == 1


def test_a_named_tuple_is_an_argument():
    job = collections.namedtuple("Job", "out scale")

    @simt.jit
    def kernel(work):
        out, scale = work
        out[0] += work.scale + 10 * work[1] + 100 * scale

    out = simt.to_device(np.zeros(1))
    for scale in (1, 2, 3):
        kernel[1, 1](job(out, scale))
    assert out[0] == 666
    assert len(kernel.signatures) == 1


@pytest.mark.parametrize("bounds, registers", [(1024, 64), ((256, 3), 80), (32, 255)])
def test_launch_bounds_limit_the_registers(bounds, registers):
    kernel = simt.jit(launch_bounds=bounds, lto=False)(lambda: None)
    kernel[1, 32]()
    (ptx,) = kernel.inspect_asm().values()
    assert f".maxnreg {registers}" in ptx


@pytest.mark.parametrize("result", ["UniTuple(int32, 2)", "types.Tuple((i4, int64))"])
def test_signatures_with_tuples(result):
    @simt.jit(f"{result}(UniTuple(f8, 2))", device=True)
    def swap(pair):
        return pair[1], pair[0]

    @simt.jit("void(Array(float64, 1, 'C'), Tuple([f8, f4]))")
    def kernel(out, pair):
        out[:] = swap(pair)

    out = np.zeros(2)
    kernel[1, 1](out, (1.5, 2.5))
    assert out.tolist() == [2, 1]
    with pytest.raises(tk.TileTypeError, match="is declared to take"):
        kernel[1, 1](out, (1.5,))
    with pytest.raises(tk.TileTypeError, match="cannot be launched"):
        swap[1, 1]


def test_a_type_of_numbas_is_an_argument():
    int32 = type("Integer", (), {"__module__": "numba.core.types", "name": "int32"})()

    @simt.jit
    def kernel(out, dtype):
        out[0] = dtype(2.5)

    out = np.zeros(1)
    kernel[1, 1](out, int32)
    assert out[0] == 2


@pytest.mark.parametrize(
    "lossy, fitting, value",
    [
        ("int64", "float32", np.float64(0.5)),
        ("uint32", "int64", np.int32(-4)),
        ("float32", "int64", np.uint32(2**24 + 1)),
        ("int8", "int32", 1000),
        ("UniTuple(int16, 1)", "UniTuple(float64, 1)", (70_000,)),
    ],
)
def test_the_signature_that_loses_least_is_chosen(lossy, fitting, value):
    @simt.jit([f"void(float64[:], {lossy})", f"void(float64[:], {fitting})"])
    def store(out, number):
        out[:] = number

    out = np.zeros(1)
    store[1, 1](out, value)
    assert out == value


def test_each_branch_keeps_its_own_store():
    @simt.jit
    def smooth(x, out):
        i = simt.grid(1)
        if 0 < i < x.size - 1:
            out[i] = x[i - 1] + x[i + 1]
        elif i < x.size:
            out[i] = x[i] * x[i]

    x = np.ones(100, np.float32)
    assert smooth.compile(x, x.copy(), arch="sm_90").ptx.count("st.global") == 2
