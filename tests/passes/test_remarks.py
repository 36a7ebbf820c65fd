"""A remark says in a field whether it reports a lost fast path."""

import numpy as np
import pytest

import tilekit as tk
from tilekit import simt
from tilekit.passes import contracts


@pytest.fixture
def losses(monkeypatch):
    """Compiles a kernel, and gives the text of the remarks that report a loss."""
    seen = []
    observers = [*contracts.observers, lambda name, kernel: seen.append(kernel)]
    monkeypatch.setattr(contracts, "observers", observers)

    def compile(kernel, *arguments):
        assert kernel.compile(*arguments, arch="sm_90").lowered_ir
        return " ".join(str(remark) for remark in seen[-1].remarks if remark.is_loss)

    return compile


def matmul(a, out, ROUNDS: tk.Constant[bool]):
    total = tk.zeros((64, 64), tk.float32)
    for k in range(4):
        x = tk.load(a, (0, k), (64, 64))
        total = total + x @ x if ROUNDS else tk.mma(x, x, total)
    tk.store(out, (0, 0), total)


@pytest.mark.parametrize(
    ("dtype", "rounds", "lost"),
    [
        (np.float16, False, ""),
        (np.float16, True, "first rounded to 16 bits"),
        (np.float32, False, "without tensor cores"),
    ],
)
def test_a_slow_product_is_a_loss(losses, dtype, rounds, lost):
    a, out = np.zeros((64, 256), dtype), np.zeros((64, 64), np.float32)
    said = losses(tk.kernel(matmul), a, out, rounds)
    assert lost in said and bool(said) == bool(lost)


def test_forced_float64_is_a_loss(losses):
    @simt.jit
    def scale(x):
        x[0] = x[0] * 0.1

    assert "makes this arithmetic float64" in losses(scale, np.zeros(4, np.float32))


def test_a_narrow_access_in_a_helper_is_named_once_with_its_caller():
    def first_rows(x):
        return tk.load(x, (0, 0), (64, 64)) + tk.load(x, (1, 0), (64, 64))

    @tk.kernel
    def adding(x, out):
        tk.store(out, (0, 0), first_rows(x))

    x, out = np.zeros((128, 65), np.float16), np.zeros((64, 64), np.float16)
    line = first_rows.__code__.co_firstlineno
    assert adding.compile(x, out, arch="sm_90").remarks == [
        f"{__file__}:{line + 1}: this load is narrow: it moves 2 of 16 bytes at a time, because its"
        " rows are not known to start and end at multiples of 16 bytes"
        f" (called from {__file__}:{line + 5})"
    ]


def test_a_spill_is_named():
    pytest.importorskip("cuda.pathfinder")

    @tk.kernel(max_registers=24, num_worker_warps=4)
    def centring(x):
        row = tk.load(x, 0, 4096)
        tk.store(x, 0, row - tk.sum(row))

    (remark,) = centring.compile(np.zeros(4096, np.float32), arch="sm_90").remarks
    assert "spills registers" in remark


def test_a_call_beside_wgmma_and_too_high_an_occupancy_are_losses(losses):
    free = tk.declare_device("free", None, [tk.uint64])

    @tk.kernel(occupancy=16)
    def checked(a, out):
        if a.shape[0] != 64:
            free(tk.uint64(0))
        matmul(a, out, False)

    said = losses(checked, np.zeros((64, 256), np.float16), np.zeros((64, 64), np.float32))
    assert "wgmma is serialized" in said and "occupancy=16 is not met" in said
