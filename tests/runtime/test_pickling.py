import pickle

import numpy as np
import pytest

import tilekit as tk
from support.launching import scale, vector

KINDS = {
    "tile": lambda: tk.kernel(scale),
    "thread": lambda: tk.simt.jit(lambda x: None),
    "compiled": lambda: tk.kernel(scale).compile(vector(), vector(), 2.0),
    "autotuned": lambda: tk.autotune([{"TILE": 16}])(tk.kernel(scale)),
}


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("kind", KINDS)
def test_attributes_survive(kind):
    forward, backward = KINDS[kind](), KINDS[kind]()
    forward.grid_for = lambda size: tk.cdiv(size, 16)
    forward.partner, backward.partner = backward, forward
    restored = copied(forward)
    assert restored.grid_for(33) == 3
    assert restored.partner.partner is restored and restored.partner is not backward


def test_a_kernel_may_read_its_own_attributes():
    @tk.kernel
    def fill(x):
        tk.store(x, 0, tk.full((4,), fill.level, x.dtype))

    fill.level = 5
    restored = copied(fill)
    for level in (5, 6):
        restored[1](x := vector(4))
        assert x.tolist() == [level] * 4
        restored.level += 1
    assert fill.level == 5


def test_postponed_annotations_keep_their_meaning():
    scope = {"tk": tk, "Size": tk.Constant[int]}
    exec("def clear(x, size: 'Size'): tk.store(x, 0, tk.zeros((size,), x.dtype))", scope)
    restored = copied(tk.kernel(scope["clear"]))
    for kernel in restored, restored.replace_hints(occupancy=2):
        kernel[1](x := vector(4), 2)
        assert x.tolist() == [0, 0, 2, 3]


def test_an_autotuned_kernel_still_shares_its_variables():
    total = tk.global_memory(1, tk.int32)

    @tk.autotune([{"step": 3}])
    @tk.kernel
    def advance(step):
        tk.atomic_add(total, 0, step)

    restored, its_total = copied((advance, total))
    restored[1]()
    assert np.array_equal([its_total.get(), total.get()], [[3], [0]])
