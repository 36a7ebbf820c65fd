"""Linked LLVM IR, which both targets run."""

import numpy as np
import pytest

import tilekit as tk
from support.launching import vector
from support.linking import float_function, on_threads, on_tiles
from tilekit import simt

LIBRARY = """
target triple = "nvptx64-nvidia-cuda"

@calls = global i32 0

define float @triple(float %x) "target-cpu"="sm_52" {
  %y = fmul float %x, 3.0
  ret float %y
}

define i32 @ticket(i32 %count) {
  %before = atomicrmw add ptr @calls, i32 %count monotonic
  ret i32 %before
}

define void @put(ptr %place, i8 %value) {
  store i8 %value, ptr %place
  ret void
}

define i32 @larger(i32 %a, i32 %b) {
  %c = call i32 @llvm.smax.i32(i32 %a, i32 %b)
  ret i32 %c
}
"""


@pytest.fixture
def library(tmp_path):
    (path := tmp_path / "library.ll").write_text(LIBRARY)
    return path


def test_both_languages_inline_it(library):
    triple, x = float_function("triple", library), vector()
    on_threads(triple)[1, 64](x)
    compiled = on_tiles(triple).compile(x)
    tk.CompiledKernel.deserialize(compiled.serialize())[1](x)
    assert x.tolist() == (9 * vector()).tolist() and "call" not in compiled.ptx


def test_effects_happen_once_for_each_element(library):
    ticket = tk.declare_device("ticket", tk.int32, [tk.int32], library)
    skip = tk.declare_device("ticket", tk.int32, [tk.int32], library)

    @tk.kernel
    def draw(x, out):
        skip(10)
        tickets = ticket(tk.ones((4,), tk.int32)) - 10
        tk.store(out, (0, 0), tk.broadcast_to(tk.gather(x, tickets), (256, 4)))

    draw[1](vector(4, np.int32), out := np.zeros((256, 4), np.int32))
    assert out[0].sum() == 6 and (out == out[0]).all()


def test_it_combines_the_elements_of_a_reduction(library):
    larger = tk.declare_device("larger", tk.int32, [tk.int32, tk.int32], library)

    @tk.kernel
    def largest(x):
        tk.store(x, (0,), tk.reduce(tk.load(x, (0,), (256,)), 0, larger, 0, keepdims=True))

    largest[1](x := vector(256, np.int32))
    assert x[0] == 255


def test_a_pointer_argument(library):
    put = tk.declare_device("put", None, [tk.pointer(tk.int8), tk.int8], library)

    @simt.jit
    def mark(x):
        before = x[1]
        put(x[1:], -5)
        x[0] = x[1] - before

    mark[1, 1](x := vector(3, np.int8))
    assert x.tolist() == [-6, -5, 2]
    with pytest.raises(tk.TileValueError, match="last axis is not contiguous"):
        mark[1, 1](vector(8, np.int8)[::2])
    with pytest.raises(tk.TileTypeError, match="must be an array of int8"):
        mark[1, 1](vector(3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("this is no IR", "cannot link .*bad.ll"),
        ("", "unresolved symbol"),
        (
            LIBRARY.replace("fmul float %x, 3.0", "call float @absent(float %x)")
            + "declare float @absent(float)",
            "absent",
        ),
        (LIBRARY.replace("float", "double"), r"defines it with the type double \(double\)"),
        (
            LIBRARY.replace("fmul float %x, 3.0", "call float @llvm.amdgcn.rcp.f32(float %x)"),
            "LLVM cannot compile .*bad.ll",
        ),
    ],
)
def test_bad_ir_is_an_error(tmp_path, text, message):
    (tmp_path / "bad.ll").write_text(text)
    with pytest.raises(tk.TileError, match=message):
        on_tiles(float_function("triple", tmp_path / "bad.ll"))[1](vector())


@pytest.mark.parametrize("name", ["kernel", "sites"])
def test_a_function_may_have_a_common_name(name, tmp_path):
    (path := tmp_path / "named.ll").write_text(LIBRARY.replace("@triple", f"@{name}"))
    on_threads(float_function(name, path))[1, 64](x := vector())
    assert x.tolist() == (3 * vector()).tolist()
