"""How a launch reads its arguments and options."""

from typing import NamedTuple

import numpy as np
import pytest

import tilekit.triton as triton
import tilekit.triton.language as tl
from tilekit.errors import TileError
from tilekit.triton.backends.compiler import GPUTarget
from tilekit.triton.host_values import TensorDescriptor


@triton.jit(do_not_specialize=["seed"])
def fill(out, stride, seed, wide: tl.int64 = 0, VALUE: tl.constexpr = 2):
    tl.store(out + stride * (1 + wide), seed + VALUE)


def signature(*args, **kwargs):
    return [repr(type) for type in fill.warmup(*args, grid=(1,), **kwargs).signature]


def test_integers_are_specialized_unless_told_otherwise():
    out = np.zeros(4, np.int32)
    assert signature(out, 1, 1, 1)[1:] == ["1", "int32", "int64(at least 1)", "2"]
    assert signature(out, -32, 2**31)[1:3] == ["int32(multiple of 16)", "int64"]


def test_shapes_strides_and_hints_compile_nothing_new():
    x = np.zeros((4, 6), np.int32)
    handles = [
        fill[lambda meta: (meta["VALUE"] - 4,)](view, 2, 1, VALUE=5, num_warps=warps)
        for view, warps in ((x, 4), (x.T, 4), (x[:1, ::3], 8))
    ]
    assert x[0, 2] == 6 and len({handle.compiled for handle in handles}) == 1
    assert handles[2].metadata.num_warps == 8 and ".entry" in handles[0].asm["ptx"]


def test_a_kernel_names_its_code_and_may_need_all_its_blocks_at_once():
    @triton.jit(repr=lambda given: f"wait_{given.signature['seed']}_{given.constants['step']}")
    def kernel(count, step, seed):
        tl.atomic_add(count, step)
        while tl.atomic_add(count, 0) < tl.num_programs(0):
            pass

    count = np.zeros(1, np.int32)
    handle = kernel[(3,)](count, 1, 2**63, launch_cooperative_grid=True)
    assert count == 3 and handle.name == "wait_u64_1"
    assert "sm_80" in kernel.warmup(count, 1, 0, grid=(1,), arch="sm80").asm["ptx"]


def test_a_kernel_compiles_for_a_signature_that_is_spelled_out():
    types = {"out": "*i32", "stride": "i32", "seed": "i64"}
    source = triton.compiler.ASTSource(fill, types, {"VALUE": 5})
    assert ".target sm_80" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]
    out = np.zeros(4, np.int32)
    triton.compile(source)[(1, 1, 1)](out, 3, 1, 0, 5)
    assert out.tolist() == [0, 0, 0, 6]
    with pytest.raises(TileError, match="`seed` needs a type"):
        triton.compile(triton.compiler.ASTSource(fill, {"out": "*i32", "stride": "i32"}))


FACTOR = None


class Call(NamedTuple):
    function: object
    arguments: tuple


@triton.jit
def scaled(x, factor):
    return tl.load(x) * factor


def test_tuples_functions_and_reinterpreted_arrays():
    @triton.jit
    def kernel(out, call, SHAPE: tl.constexpr):
        tl.store(out + tl.arange(0, SHAPE[0]), call.function(*call.arguments))

    out, one_and_a_half = np.zeros(2, np.float32), np.array([0x7C], np.uint8)
    call = Call(scaled, (triton.reinterpret(one_and_a_half, tl.float8e4b15), 2.0))
    kernel[(1,)](out, call, [2])
    assert out.tolist() == [3, 3]


def test_a_float_too_large_for_float32_is_infinite():
    out = np.zeros(2)
    fill[(1,)](out, 0, -1e300)
    assert out[0] == -np.inf


def test_bad_launches():
    @triton.jit
    def overwrite(x: tl.const):
        tl.store(x, 0)

    out = np.zeros(4, np.int32)
    for launch, message in [
        (lambda: fill[(1,)](out, 2, 0, num_warp=2), "unexpected keyword argument 'num_warp'"),
        (lambda: fill[(1,)](out, 2, 0, num_warps=3), "power of two"),
        (lambda: fill[(1,)](out, 2, 2**64), "'seed': .* does not fit 64 bits"),
        (lambda: fill[(1,)](out, 2, 0, VALUE=out), "an array cannot be a constexpr"),
        (lambda: fill(out, 2, 0), "only a kernel can call"),
        (lambda: overwrite[(1,)](out), "const pointer"),
    ]:
        with pytest.raises(TileError, match=message):
            launch()
    with pytest.raises(TypeError, match=r"fill\(\) missing 1 required positional argument: 'seed'"):
        fill[(1,)](out, 2)


def test_a_program_can_watch_launches(monkeypatch):
    @triton.jit
    def kernel(out, callable, num_warps: tl.constexpr):
        tl.store(out, callable + tl.extra.cuda.num_warps())

    out, seen = np.zeros(1, np.int32), []
    kernel[lambda named: (named["callable"] - 1,)](out, 2, 8, extern_libs={})
    assert out == 10
    monkeypatch.setattr(kernel, "run", lambda *args, grid, warmup: seen.append(grid))
    kernel[(5,)](out, 2, 8)
    monkeypatch.undo()
    kernel.add_pre_run_hook(lambda out, number, warps: seen.append(number))
    kernel[(1,)](out, 3, 8)
    assert seen == [(5,), 3] and out == 11


@pytest.mark.gpu
def test_repeated_launches_follow_their_arguments():
    torch = pytest.importorskip("torch")

    @triton.jit
    def kernel(out, rows, raw, step, shape, SHAPE: tl.constexpr):
        at = tl.arange(0, SHAPE[0])
        tl.store(out + at + step, rows.load([0, 0]).reshape(4) + tl.load(raw) + step + shape[0])

    for step in (1, 1, 1, 2, 3, 1, -1, -1, -2, 16, 16, 32, 0, 0):
        out, x = torch.zeros(64, device="cuda"), torch.rand(2, 4, device="cuda")
        raw = triton.reinterpret(x.view(torch.int32), tl.float32)
        rows = TensorDescriptor.from_tensor(x, [1, 4])
        handle = kernel[(1,)](out[4:5], rows, raw, step, x.shape, x[0].shape)
        torch.testing.assert_close(out[4 + step :][:4], x[0] + x[0, 0] + step + 2)
        assert handle.name == "kernel" and out._version == 0
    assert all(variant._replays._state.records for variant in kernel._variants.values())


def test_a_changed_global_is_noticed(monkeypatch):
    @triton.jit
    def kernel(out):
        tl.store(out, scaled(out, FACTOR))

    out = np.ones(1, np.int32)
    for factor in (tl.constexpr(2), 3, tl.constexpr(5)):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        kernel[(1,)](out)
    factor.value = 7
    kernel[(1,)](out)
    assert out == 2 * 3 * 5 * 7
