import numpy as np
import pytest

import tilekit as tk
from support.launching import scale, vector
from tilekit.programs import binaries

scale = tk.kernel(scale)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_every_stage_is_there_without_a_gpu(arch):
    compiled = scale.compile(vector(), vector(), 2.0, TILE=1024, arch=arch)
    assert "load" in compiled.tile_ir and compiled.lowered_ir != compiled.tile_ir
    assert "nvptx64" in compiled.llvm_ir and "nvptx64" not in compiled.host_llvm_ir
    assert f".target {arch}" in compiled.ptx and f".entry {compiled.symbol}(" in compiled.ptx
    assert f".maxntid {compiled.threads}" in compiled.ptx
    assert (compiled.shared_bytes, compiled.written) == (0, {"out"})
    if binaries.find_tool("ptxas") and binaries.find_tool("nvdisasm"):
        assert compiled.cubin.startswith(b"\x7fELF") and 4 <= compiled.registers <= 64
        assert "FMUL" in compiled.sass


def test_a_missing_assembler_is_explained(monkeypatch):
    monkeypatch.setattr(binaries, "find_tool", lambda name: None)
    with pytest.raises(tk.TileError, match="(?s)ptxas.*'inspect' extra"):
        tk.kernel(scale.py_func).compile(vector(), vector(), 2.0).cubin  # noqa: B018


@pytest.mark.parametrize("arch, message", [("sm_75", "too old"), ("hopper", "not a GPU arch")])
def test_a_bad_architecture(arch, message):
    with pytest.raises(tk.TileError, match=message):
        scale.compile(vector(), vector(), 2.0, arch=arch)


SHARED = vector()


@pytest.mark.parametrize(
    "args, message",
    [
        ((vector(dtype=np.int32), vector(), 2.0), "'x' must have dtype float32, not int32"),
        ((vector()[None], vector(), 2.0), "'x' must have rank 1, not 2"),
        ((vector(65)[1:], vector(), 2.0), "'x' must be aligned to 16 bytes"),
        ((vector(), vector(63), 2.0), "extent 0 of 'out' must be a multiple of 16"),
        ((vector(0), vector(), 2.0), "extent 0 of 'x' must be at least 1"),
        ((vector(128)[::2], vector(), 2.0), "stride 0 of 'x' must be 1"),
        ((SHARED, SHARED, 2.0), "'out' and 'x' must not overlap"),
        ((vector(), vector(), 2), "'factor' must be float, not int32"),
        ((vector(), vector(), 2.0, 32), "'TILE' must be 16, not 32"),
        ((vector(), 1.0, 2.0), "'out': expected an array"),
        ((vector(),), "missing 2 required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arguments_are_checked_against_the_signature(args, message):
    with pytest.raises(tk.TileTypeError, match=message):
        scale.compile(vector(), vector(), 2.0)[4](*args)


def test_arguments_that_meet_the_signature_launch():
    compiled, out = scale.compile(vector(60), vector(60), 2.0), vector()
    compiled[4](vector(), out, factor=3.0)
    tk.launch(None, 1, compiled, (vector(16), out, -1.0, 16))
    assert out.tolist() == [*(-vector(16)), *(3 * vector()[16:])]


def test_unspecialized_code_takes_any_layout():
    portable, x = scale.compile(vector(), vector(), 2.0, specialize=False), vector(40)
    portable[2](x[:0:-2], x[:0:-2], 2.0)
    portable[1](vector(0), vector(0), 2.0)
    assert x.tolist() == [value * (1 + value % 2) for value in range(40)]


def test_only_an_overlap_with_a_written_array_is_refused():
    @tk.kernel
    def add(x, y, out):
        tk.store(out, (0,), tk.load(x, (0,), (64,)) + tk.load(y, (0,), (64,)))

    compiled = add.compile(x := vector(), vector(), out := vector())
    compiled[1](x, x, out)
    assert out[3] == 6
    with pytest.raises(tk.TileError, match="'out' and 'y' must not overlap"):
        compiled[1](x, out, out)


def test_a_thread_kernel_compiled_for_small_arrays_refuses_a_large_one():
    @tk.simt.jit
    def mark_last(x):
        x[x.size - 1] = 1

    small, large = np.zeros(16, np.int8), np.zeros(2**30 + 16, np.int8)
    with pytest.raises(tk.TileError, match="'x' must span at most 1073741824 bytes"):
        mark_last.compile(small)[0, 1](large)
    mark_last.compile(large)[1, 1](small)
    assert small[-1] == 1
