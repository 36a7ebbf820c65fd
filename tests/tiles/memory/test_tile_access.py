import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tilekit as tk
from support.tiles import random, refuse


@tk.kernel
def add_one(source, target):
    where = (tk.bid(0), tk.bid(1))
    tk.store(target, where, tk.load(source, where, (4, 8)) + 1)


def grid_for(array):
    return tk.cdiv(array.shape[0], 4), tk.cdiv(array.shape[1], 8)


POOL = np.arange(400, dtype=np.float32)
LAYOUTS = {
    "contiguous": POOL[:60].reshape(6, 10),
    "transposed": POOL[:60].reshape(10, 6).T,
    "gaps": POOL[:360].reshape(12, 30)[::2, ::3],
    "unaligned start": POOL[1:61].reshape(6, 10),
    "broadcast and read-only": np.broadcast_to(POOL[:6, None], (6, 10)),
    "reversed": POOL[:60].reshape(6, 10)[::-1, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_kernel_reads_many_layouts_of_one_shape(layout):
    source, out = LAYOUTS[layout], np.zeros((6, 10), np.float32)
    add_one[grid_for(source)](source, out)
    assert_array_equal(out, source + 1)


def test_a_store_with_negative_strides_leaves_the_gaps_alone():
    source, canvas = LAYOUTS["reversed"], np.full((8, 24), -9, np.float32)
    window, expected = np.s_[6:0:-1, 21:1:-2], canvas.copy()
    expected[window] = source + 1
    add_one[grid_for(source)](source, canvas[window])
    assert_array_equal(canvas, expected)


def test_byte_offsets_past_4_gib(tmp_path):
    """Extents, strides and element offsets all fit in int32. The file is sparse."""
    rows, step = 5, 2**28 + 16
    memory = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(rows - 1) * step + 8)
    view = as_strided(memory, shape=(rows, 8), strides=(4 * step, 4))
    values = np.arange(rows * 8, dtype=np.float32).reshape(rows, 8)
    out = np.zeros_like(values)
    add_one[grid_for(view)](values, view)
    add_one[grid_for(view)](view, out)
    assert_array_equal(view, values + 1)
    assert_array_equal(out, values + 2)


def test_a_block_reads_back_its_own_stores_in_another_layout():
    @tk.kernel
    def churn(x, rounds):
        for _ in range(rounds):
            # Each load reads what other threads stored, and each store overwrites what they read.
            flipped = tk.load(x, (0, 0), (32, 32), order="F")
            tk.store(x, (0, 0), flipped * 2 + tk.arange(32, dtype=tk.int32))

    x = np.arange(32 * 32, dtype=np.int32).reshape(32, 32)
    expected = x.copy()
    for _ in range(3):
        expected = expected.T * 2 + np.arange(32)
    churn[1](x, 3)
    assert_array_equal(x, expected)


def test_order_permutes_the_axes_before_tiling():
    @tk.kernel
    def permute(x, out, back, counts):
        tile = tk.load(x, (1, 0, 1), (4, 2, 2), order=(2, 0, 1))
        tk.store(out, (0, 0, 0), tile)
        tk.store(back, (1, 0, 1), tile, order=(2, 0, 1))
        tk.store(counts, 0, tk.num_tiles(x, 0, (2, 2, 2), order=(2, 0, 1)))

    x, out, counts = random((2, 4, 9)), np.zeros((4, 2, 2), np.float32), np.zeros(1, np.int32)
    back, expected = np.zeros_like(x), np.zeros_like(x)
    expected[:, 2:, 4:8] = x[:, 2:, 4:8]
    permute[1](x, out, back, counts)
    assert_array_equal(out, x.transpose(2, 0, 1)[4:8, :, 2:])
    assert_array_equal(back, expected)
    assert counts[0] == 5


@pytest.mark.parametrize(
    "mode, value",
    [("ZERO", 0.0), ("NEG_ZERO", -0.0), ("NAN", np.nan), ("POS_INF", np.inf), ("NEG_INF", -np.inf)],
)
def test_padding(mode, value):
    @tk.kernel
    def pad(x, out):
        tk.store(out, 0, tk.load(x, 0, 8, padding_mode=mode))

    out, expected = np.zeros(8, np.float16), np.float16([1] * 5 + [value] * 3)
    pad[1](np.ones(5, np.float16), out)
    assert_array_equal(out, expected)
    assert np.isnan(value) or out.tobytes() == expected.tobytes()


def test_scalars_and_arrays_without_axes():
    @tk.kernel
    def move(x, total):
        tk.store(total, (), tk.load(total, (), ()) + tk.load(x, (1, 2), ()))
        tk.store(x, (0, 1), 7, memory_order="RELEASE", memory_scope=tk.MemoryScope.DEVICE)

    x, total = np.arange(6).reshape(2, 3), np.array(10)
    move[1](x, total)
    assert (total, x.tolist()) == (15, [[0, 7, 2], [3, 4, 5]])


def test_tiled_views_may_overlap_and_leave_gaps():
    @tk.kernel
    def window_sums(x, out):
        windows = x.tiled_view(4, padding_mode=tk.PaddingMode.ZERO, traversal_steps=3)
        spaced = out.tiled_view(2, traversal_steps=3)
        for i in range(windows.num_tiles(0)):
            spaced.store(i, tk.sum(windows.load(i)))

    x, out = np.arange(10, dtype=np.int32), np.full(11, -1, np.int32)
    window_sums[1](x, out)
    assert out.tolist() == [6, 6, -1, 18, 18, -1, 30, 30, -1, 9, 9]


def test_a_tile_of_any_size_is_padded_outside_the_array():
    @tk.kernel
    def row_sums(x, out, WIDTH: tk.Constant[int]):
        row = tk.load(x, (tk.bid(0), 0), (1, WIDTH), padding_mode=tk.PaddingMode.ZERO)
        tk.store(out, tk.bid(0), tk.sum(row, 1))

    x, out = np.arange(3 * 45, dtype=np.int32).reshape(3, 45), np.zeros(3, np.int32)
    row_sums[3](x, out, 48)
    assert_array_equal(out, x.sum(axis=1))


@pytest.mark.parametrize(
    "function, error, match",
    [
        (lambda x: tk.load(x, 0, (2, 2)), tk.TileTypeError, "each of 2 axes"),
        (lambda x: tk.load(x, (0, 0), 2), tk.TileTypeError, "each of 2 axes"),
        (lambda x: tk.load(x, (0, 0.5), (2, 2)), tk.TileTypeError, "signed integer"),
        (lambda x: tk.load(x.shape[0], 0, 2), tk.TileTypeError, "must be an array"),
        (lambda x: tk.load(x, (0, 0), (), order="A"), tk.TileTypeError, "'C', 'F'"),
        (lambda x: tk.load(x, (0, 0), (), padding_mode="NAN"), tk.TileTypeError, "float array"),
        (lambda x: tk.load(x, (0, 0), (), latency=11), tk.TileValueError, "1 to 10"),
        (lambda x: tk.load(x, (0, 0), (), memory_order="ACQUIRE"), tk.TileTypeError, "scope"),
        (lambda x: tk.store(x, (0, 0), 1, memory_order="ACQUIRE"), tk.TileTypeError, "RELEASE"),
        (lambda x: tk.store(x, (0, 0), tk.ones(2, x.dtype)), tk.TileTypeError, "each of 2 axes"),
        (lambda x: x.tiled_view((2, 2), traversal_steps=(1, 0)), tk.TileTypeError, "positive"),
        (lambda x: x[0, 0], tk.TileTypeError, "load"),
        (lambda x: tk.bid(3), tk.TileTypeError, "0, 1 and 2"),
    ],
)
def test_misuse_is_explained(function, error, match):
    refuse(function, [np.zeros((4, 4), np.int32)], error, match)


@tk.kernel
def reach(x, seen, index):
    tile = tk.load(x, index, 4, padding_mode="ZERO")
    stepped = x.tiled_view(4, traversal_steps=3, padding_mode="ZERO").load(index)
    tk.store(seen, 0, tile + stepped)
    tk.store(x, index, tile + 7)
    x.tiled_view(4).atomic_store_add(index, 1)


@pytest.mark.parametrize("index", [2**30, -(2**30), 2**32 // 3 + 1, np.int64(2**32), -(2**31)])
def test_a_huge_tile_index_stays_outside_the_array(index):
    x, seen = np.ones(8, np.int32), np.ones(4, np.int32)
    reach[1](x, seen, index)
    assert (x == 1).all() and not seen.any()


def test_a_huge_tile_index_stays_outside_in_a_pipelined_product():
    @tk.kernel
    def product(a, out, row):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(tk.num_tiles(a, 1, (64, 64))):
            left = tk.load(a, (row, k), (64, 64), padding_mode="ZERO")
            total = tk.mma(left, tk.load(a, (0, k), (64, 64)).transpose(), total)
        tk.store(out, (0, 0), total)

    a, out = np.ones((64, 128), np.float16), np.ones((64, 64), np.float32)
    product[1](a, out, 2**26)
    assert not out.any()
    compiled = product.compile(a, out, 2**26, arch="sm_90")
    assert "cp.async.bulk.tensor" in compiled.ptx
    assert compiled.tile_ir.count("-2147483648") > compiled.lowered_ir.count("-2147483648")


def test_an_int64_index_is_not_cut_to_32_bits():
    @tk.kernel
    def pick(x, out, index: tk.ScalarInt64):
        tk.store(out, (0, 0), tk.load(x, (0, 0), (2, 4)).extract((index, 0), (1, 4)))
        rows = (tk.arange(1, dtype=tk.int32), tk.Slice(index, 4))
        tk.store(out, (1, 0), tk.load_advanced_indexing(x, rows, padding_mode="ZERO"))

    out = np.ones((2, 4), np.float32)
    pick[1](np.ones((2, 4), np.float32), out, 2**32)
    assert not out.any()
