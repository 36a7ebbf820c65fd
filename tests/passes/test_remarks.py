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
