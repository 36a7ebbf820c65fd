"""Every atomic on every dtype, including those that the GPU has no instruction for."""

import ml_dtypes
import numpy as np
import pytest

import tilekit as tk
from support.elementwise import FLOATS, INTEGERS
from tilekit import simt
from tilekit.frontend.staging import builtin, current
from tilekit.ir.ops.memory import Atomic

DTYPES = [dtype for dtype in INTEGERS + FLOATS if not dtype.is_bool]
UPDATES = {"add": np.add, "min": np.minimum, "max": np.maximum}
BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
SLOTS, THREADS = 8, 128


def functions_on(dtype):
    return [*UPDATES, *({} if dtype.is_float else BITWISE), "xchg", "cas"]


@builtin
def update_rows(table, values):
    """Apply each function to a row of its own, with many threads on each element."""
    slots = tk.arange(THREADS, dtype=tk.int64) % SLOTS
    update, zeros = tk.load(values, (0,), (THREADS,)), tk.zeros((THREADS,), table.dtype)
    for row, function in enumerate(functions_on(table.dtype)):
        offsets, expected = slots + row * SLOTS, zeros.value if function == "cas" else None
        current().add(Atomic(function, table.base, offsets.value, None, update.value, expected))


@tk.kernel
def contend(table, values):
    update_rows(table, values)


def arrays(dtype):
    numpy_dtype = getattr(ml_dtypes, dtype.name, dtype.name)
    random = np.random.default_rng(0)
    table = random.integers(0, 3, (len(functions_on(dtype)), SLOTS)).astype(numpy_dtype)
    return table, random.choice([-3, -1, 1, 2, 5], THREADS).astype(numpy_dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_contended_updates(dtype):
    table, values = arrays(dtype)
    before, offered = table.copy(), values.reshape(-1, SLOTS)
    contend[1](table, values)
    for function, old, new in zip(functions_on(dtype), before, table):
        if function in ("xchg", "cas"):
            replaced = (old == 0) | (function == "xchg")
            assert np.where(replaced, (new == offered).any(axis=0), new == old).all(), function
        else:
            expected = (UPDATES | BITWISE)[function].reduce([old, *offered], dtype=table.dtype)
            np.testing.assert_array_equal(new, expected, err_msg=function)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("dtype", [tk.int8, tk.int32, tk.uint64, *FLOATS], ids=str)
def test_assembles(arch, dtype):
    assert contend.compile(*arrays(dtype), arch=arch).cubin


@pytest.mark.parametrize("size", [1, 1024])
def test_float32_additions_flush_subnormals_in_global_memory(size):
    @tk.kernel
    def add(x, amount):
        tk.atomic_add(x, tk.arange(size, dtype=tk.int32), amount)

    x = np.full(size, 2.0**-125, np.float32)
    add[1](x, 2.0**-130)
    assert (x == 2.0**-125).all()
    add[1](x, -1.75 * 2.0**-126)
    assert (x == 0).all()


def test_float32_additions_keep_subnormals_in_shared_memory():
    @simt.jit
    def double(x):
        total = simt.shared.array(1, np.float32)
        total[0] = x[0]
        simt.atomic.add(total, 0, x[0])
        x[0] = total[0]

    double[1, 1](x := np.float32([2.0**-130]))
    assert x[0] == 2.0**-129
