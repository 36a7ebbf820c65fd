"""Raw memory may reach into the padding that a GPU would have after an array."""

import warnings

import numpy as np
import pytest

import tilekit as tk
from support.host import aligned
from tilekit import simt

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")


def fenced(length):
    """An array of `length` ones in the middle of sevens, and a test that those are untouched."""
    whole = aligned(np.full(512, 7, np.int32))
    inside = slice(128, 128 + length)
    whole[inside] = 1
    return whole[inside], lambda: (np.delete(whole, inside) == 7).all()


def load(x, offset):
    tk.scatter(x, 0, x.get_raw_memory().load_offset(offset))


def store(x, offset):
    x.get_raw_memory().store_offset(offset, 5)


def update(x, offset):
    x.get_raw_memory().atomic_add_offset(offset, 5)


ACCESSES = pytest.mark.parametrize("access", [load, store, update])


@ACCESSES
@pytest.mark.parametrize("length, offset", [(1, 1), (1, 63), (63, 63), (65, 127)])
def test_an_access_in_the_padding_warns_and_touches_nothing(access, length, offset):
    x, is_intact = fenced(length)
    with pytest.warns(RuntimeWarning, match=rf"(?s)bytes {4 * offset} to .*debug=True") as caught:
        tk.kernel(access)[1](x, offset)
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (__file__, access.__code__.co_firstlineno + 1)
    assert is_intact()
    assert x.tolist() == [-1 if access is load else 1] + [1] * (length - 1)


@ACCESSES
def test_the_last_element_gives_no_warning(access):
    x, _ = fenced(3)
    x[2] = 4
    tk.kernel(access)[1](x, 2)
    assert x.tolist() == {load: [4, 1, 4], store: [1, 1, 5], update: [1, 1, 9]}[access]


@ACCESSES
@pytest.mark.parametrize("length, offset", [(1, 64), (1, -1), (64, 64), (65, 128), (0, 0)])
def test_an_access_beyond_the_padding_is_an_error(access, length, offset):
    x, is_intact = fenced(length)
    with pytest.raises(tk.TileError, match="is out of bounds"):
        tk.kernel(access)[1](x, offset)
    assert is_intact()


@ACCESSES
def test_debug_allows_no_padding(access):
    with pytest.raises(tk.TileIndexError, match="offset 1 is out of bounds"):
        tk.kernel(access, debug=True)[1](fenced(1)[0], 1)


@pytest.mark.parametrize(
    "access",
    [
        lambda x, i: tk.scatter(x, 0, tk.gather(x, i, check_bounds=False)),
        lambda x, i: tk.scatter(x, i, 5, check_bounds=False),
        lambda x, i: tk.atomic_add(x, i, 5, check_bounds=False),
        lambda x, i: (
            x.get_raw_memory().store_offset(i, 5),
            tk.scatter(x, i, 5, check_bounds=False),
        ),
    ],
)
def test_other_accesses_may_not_use_the_padding(access):
    @tk.kernel
    def run(x, i):
        access(x, i)

    x, is_intact = fenced(1)
    with pytest.raises(tk.TileError, match="is out of bounds"):
        run[1](x, 1)
    assert is_intact()


def test_a_thread_kernel_may_not_use_the_padding():
    @simt.jit
    def write(x, i):
        x[i] = 5

    with pytest.raises(tk.TileError, match="is out of bounds"):
        write[1, 1](fenced(1)[0], 1)


def test_a_vector_may_cross_the_end_of_an_array():
    @tk.kernel
    def increase(x, out):
        memory, i = x.get_raw_memory(), tk.arange(1024, dtype=tk.int32)
        memory.store_offset(i, memory.load_offset(i) + i)
        tk.store(out, 0, memory.load_offset(1023 - i))

    whole, out = aligned(np.full(2048, 7, np.int32)), np.zeros(1024, np.int32)
    assert "st.global.v4" in increase.compile(whole[:1021], out).ptx
    with pytest.warns(RuntimeWarning, match="a load .* bytes 4080 to 4095 .* spans 4084"):
        increase[1](whole[:1021], out)
    expected = np.arange(1024) + np.repeat([7, -1], [1021, 3])
    assert whole.tolist() == [*expected[:1021], *[7] * 1027]
    assert out.tolist() == expected[::-1].tolist()


def test_each_launch_has_its_own_scratch_and_warns_once():
    @tk.kernel
    def count(x, seen):
        old = x.get_raw_memory().atomic_add_offset(1, 1, mask=tk.bid(0) >= 2)
        tk.scatter(seen, tk.bid(0), old)

    (x, _), (seen, _) = fenced(1), fenced(5)
    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(2):
            count[5](x, seen)
            assert seen.tolist() == [0, 0, -1, 0, 1]
    assert ["of block (2, 0, 0)" in str(warning.message) for warning in caught] == [True, True]
