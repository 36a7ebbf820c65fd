"""Declarations of device functions, and inline PTX."""

import numpy as np
import pytest

import tilekit as tk
from support.launching import vector
from support.linking import TRIPLE, float_function, launched, on_threads, on_tiles

triple = float_function("triple", tk.CudaSource(TRIPLE))
triple_of_ints = tk.declare_device("triple", tk.int32, [tk.int32], tk.CudaSource(TRIPLE))
takes_pointer = tk.declare_device("first", tk.float32, [tk.pointer(tk.float32)])


@pytest.mark.parametrize(
    ("dtype", "template", "expected"),
    [
        (np.float32, "fma.rn.f32 $0, $1, $1, $1;", lambda x: x * x + x),
        (np.float64, "neg.f64 $0, $1;", lambda x: -x),
        (np.float16, "add.f16 $0, $1, $1;", lambda x: x + x),
        (np.int64, "shl.b64 $0, $1, 40;", lambda x: x << 40),
        (np.int8, "shr.s16 $0, $1, 1;", lambda x: x >> 1),
        (np.uint8, "shr.s16 $0, $1, 1;", lambda x: x >> 1),
        (np.bool_, "not.pred $0, $1;", lambda x: ~x),
    ],
)
@pytest.mark.parametrize(("make", "shape"), [(on_tiles, 1), (on_threads, (1, 64))])
def test_constraints_come_from_the_dtypes(dtype, template, expected, make, shape):
    x = np.arange(-32, 32).astype(dtype)
    wanted = expected(x).tolist()
    launched(make(lambda value: tk.inline_ptx(template, value.dtype, value)), shape, x)
    assert x.tolist() == wanted


def test_operands_broadcast_and_each_copy_has_its_own_labels():
    template = """
        .reg .pred small;  // A comment, with {braces} and a \\.
        setp.lt.s32 small, $1, $2;
        mov.b32 $0, $1;
        @!small bra $done;
        add.s32 $0, $0, $3;
        $done:
    """

    @tk.kernel
    def lift(out):
        steps = tk.arange(64, dtype=tk.int32)
        tk.store(out, (0, 0), tk.inline_ptx(template, tk.int32, steps[:, None], steps, 100))

    launched(lift, 1, out := np.zeros((64, 64), np.int32))
    rows, columns = np.indices(out.shape)
    assert np.array_equal(out, rows + 100 * (rows < columns))


def test_impure_instructions_run_once_for_each_element_and_are_kept():
    take = "atom.global.add.u32 $0, [$1], $2;"

    @tk.kernel
    def count(out, address: tk.ScalarInt64):
        tk.inline_ptx("red.global.add.u32 [$1], 10;", None, address)
        for _ in range(2):
            tk.inline_ptx(take, tk.int32, address, tk.ones((5,), tk.int32), pure=False)
        tk.store(out, (0,), tk.full((256,), 1, tk.int32))

    counter = tk.to_device(np.zeros(1, np.int32))
    launched(count, 1, np.zeros(256, np.int32), counter.pointer)
    assert counter.copy_to_host().tolist() == [20]


@pytest.mark.parametrize(("pure", "copies"), [(True, 1), (False, 3)])
def test_only_pure_instructions_are_shared_or_dropped(pure, copies):
    def read():
        return tk.inline_ptx("mov.u32 $0, %smid;", tk.int32, pure=pure)

    def add(x):
        read()
        return x + read() + read()

    assert on_threads(add).compile(vector(), arch="sm_80").ptx.count("%smid") == copies


@pytest.mark.gpu
def test_bad_ptx_gives_the_assembler_s_log():
    with pytest.raises(tk.TileError, match="frobnicate"):
        on_tiles(lambda x: tk.inline_ptx("frobnicate.f32 $0, $1;", x.dtype, x))[1](vector())


def test_the_cpu_target_refuses_ptx(monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")
    with pytest.raises(tk.TileUnsupportedFeatureError, match="(?s)CPU target.*neg.f32"):
        on_tiles(lambda x: tk.inline_ptx("neg.f32 $0, $1;", x.dtype, x))[1](vector())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: tk.inline_ptx("add.f32 $0, $1, $2;", x.dtype, x), "no operand 2"),
        (lambda x: tk.inline_ptx("mov.f32 $0, $1;", None, x), "no result"),
        (lambda x: tk.inline_ptx(x, x.dtype), "constant string"),
        (lambda x: tk.inline_ptx("// é", x.dtype), "ASCII"),
        (lambda x: tk.inline_ptx("", x.dtype, "x"), "operand 1 must be a tile"),
        (lambda x: triple(x, x), "takes 1 argument"),
        (lambda x: triple(x.astype(tk.float64)), "argument 1 of triple.* is float64"),
        (lambda x: triple(x) + triple_of_ints(1), "declared twice"),
        (lambda x: takes_pointer(x), "only a thread kernel"),
    ],
)
def test_a_bad_call(function, message):
    with pytest.raises(tk.TileError, match=message):
        on_tiles(function).compile(vector(), arch="sm_90")


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: float_function("a::b"), "C identifier"),
        (lambda: float_function("f", "library.so"), "ends in none of"),
        (lambda: float_function("f", TRIPLE), "CudaSource"),
        (lambda: float_function("f", 3), "paths and CudaSource"),
        (lambda: tk.declare_device("f", None, tk.int32), "list of types"),
        (lambda: tk.declare_device("f", tk.pointer("f4"), []), "cannot return a pointer"),
        (lambda: tk.declare_device("f", tk.float8_e5m2, []), "no type for float8_e5m2"),
        (lambda: tk.CudaSource(b""), "must be a str"),
        (lambda: tk.CudaSource("", headers=["a.h"]), "mapping or a function"),
        (lambda: tk.CudaSource("", options=[3]), "list of strings"),
        (lambda: triple(1.0), "only kernels can call it"),
    ],
)
def test_a_bad_declaration(action, message):
    with pytest.raises(tk.TileError, match=message):
        action()
