import numpy as np
import pytest

import tilekit as tk
from tilekit.errors import TileError


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")


def test_an_unchecked_access_names_its_line_and_the_next_launch_works():
    @tk.kernel
    def pick(x, indices, out):
        picked = tk.gather(x, tk.load(indices, 0, 4), check_bounds=False)
        tk.store(out, 0, picked)

    x, out = np.arange(10, 18, dtype=np.int32), np.zeros(4, np.int32)
    with pytest.raises(TileError, match="a load in thread .* is out of bounds") as caught:
        pick[1](x, np.int32([0, 1, 1 << 30, 3]), out)
    assert "picked = tk.gather" in str(caught.value)
    pick[1](x, np.int32([0, 1, 7, 3]), out)
    assert out.tolist() == [10, 11, 17, 13]


@pytest.mark.parametrize(
    "write",
    [
        lambda x, i: tk.scatter(x, i, 5, check_bounds=False),
        lambda x, i: tk.atomic_add(x, i, 5, check_bounds=False),
        lambda x, i: x.get_raw_memory().store_offset(i, 5),
        lambda x, i: x.get_raw_memory().atomic_xchg_offset(i, 5),
    ],
)
def test_a_stray_write_cannot_change_a_read_only_array(write):
    @tk.kernel
    def stray(x, neighbour, i):
        tk.scatter(x, 0, tk.gather(x, i, check_bounds=False))
        write(x, i)

    x, neighbour = np.arange(8, dtype=np.int32).reshape(2, 4)
    neighbour.flags.writeable = False
    with pytest.raises(TileError, match="bytes 0 to 3 of .* is read-only"):
        stray[1](x, neighbour, 4)
    assert x[0] == 4 and neighbour.tolist() == [4, 5, 6, 7]
