import gc

import numpy as np
import pytest

import tilekit as tk


@pytest.mark.parametrize("size", [4, -1])
def test_the_collector_is_slowed_only_while_compiling(size):
    usual, seen = gc.get_threshold(), []

    @tk.kernel
    def clear(x):
        tk.static_eval(seen.append(gc.get_threshold()))
        tk.store(x, 0, tk.zeros(size, x.dtype))

    try:
        clear.compile(np.ones(4, np.float32))
    except tk.TileError:
        assert size < 0
    assert seen[0][0] > usual[0] and gc.get_threshold() == usual
