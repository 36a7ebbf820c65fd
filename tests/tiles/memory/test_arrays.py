from typing import Annotated

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.tiles import random, refuse


@tk.kernel
def fill_slice(x, surroundings, length, start, stop: tk.ScalarInt64):
    part = x.slice(0, start, stop)
    tk.store(part, 0, tk.ones((16,), x.dtype))
    tk.store(length, 0, part.shape[0])


def test_a_slice_has_its_own_origin_and_bounds():
    @tk.kernel
    def mark(x, start):
        part = x.slice(0, 1, 3).slice(-1, start, start + 3)
        tk.store(part, (0, 0), tk.full((4, 4), part.shape[1], tk.int32))

    x, expected = np.zeros((4, 8), np.int32), np.zeros((4, 8), np.int32)
    expected[1:3, 2:5] = 3
    mark[1](x, 2)
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    "start, stop, kept",
    [(1, 9, 3), (4, 9, 0), (6, 9, 0), (-2, 3, 0), (3, 1, 0), (2, -(2**31), 0), (1, 2**32 + 2, 3)],
)
def test_a_slice_never_leaves_its_array(start, stop, kept):
    whole, length = np.zeros(12, np.int32), np.zeros(1, np.int32)
    fill_slice[1](whole[4:8], whole, length, start, stop)
    assert length[0] == kept
    assert_array_equal(np.flatnonzero(whole), 4 + start + np.arange(kept))


def test_constant_bounds_give_a_constant_shape_and_still_keep_to_the_array():
    @tk.kernel
    def fill(x):
        part = x.slice(1, 1, 7).slice(0, 0, 1)
        tk.store(part, (0, 0), tk.full(part.shape, part.shape[1], x.dtype))

    whole = np.zeros((1, 8), np.int32)
    fill[1](whole[:, :4])
    assert whole.tolist() == [[0, 6, 6, 6, 0, 0, 0, 0]]


def test_control_flow_chooses_between_arrays_and_views():
    @tk.kernel
    def choose(x, y, out):
        view = x.tiled_view((4, 4)) if tk.bid(0) == 0 else y.tiled_view((4, 4))
        tk.store(out, (tk.bid(0), 0), view.load((0, 0)))

    x, y, out = random((4, 4)), random((4, 4), seed=1).T, np.zeros((8, 4), np.float32)
    choose[2](x, y, out)
    assert_array_equal(out, np.concatenate([x, y]))


def test_a_list_of_arrays_is_indexed_at_run_time():
    @tk.kernel
    def totals(arrays, out):
        for i in range(len(arrays)):
            tk.store(out, i, tk.sum(tk.load(arrays[i], (0, 0), (4, 8), padding_mode="ZERO")))
        tk.store(arrays[-1], (0, 0), -1)

    arrays = [np.arange(n * 6).reshape(n, 6)[:, ::step] for n, step in [(2, 1), (4, 2), (3, -1)]]
    expected, out = [x.sum() for x in arrays], np.zeros(3, np.int64)
    totals[1](arrays, out)
    assert (out.tolist(), arrays[2][0, 0]) == (expected, -1)


@pytest.mark.parametrize("last", [np.int64(-1), tk.int8(-1)])
def test_a_typed_constant_counts_from_the_end_of_a_list(last):
    @tk.kernel
    def mark(arrays):
        tk.store(arrays[last], 0, 1)

    arrays = [np.zeros(1), np.zeros(1)]
    mark[1](arrays)
    assert_array_equal(arrays, [[0], [1]])


@tk.kernel
def copy_as(x, out):
    viewed = x.view(out.dtype)
    tk.store(out, (0, 0), tk.load(viewed, (0, 0), (4, 64), padding_mode="ZERO"))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_view_has_numpys_meaning(dtype):
    x = random((3, 10))[::-1, 2:8]
    expected = np.zeros((4, 64), dtype)
    expected[:3, : 24 // expected.itemsize] = x.view(dtype)
    out = np.ones_like(expected)
    copy_as[1](x, out)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
@pytest.mark.parametrize("index", [np.s_[:, :0], np.s_[:, 3:3:2], np.s_[:0, 1:5:2], np.s_[0, :0]])
def test_an_empty_array_has_any_view(index, dtype):
    @tk.kernel
    def measure(x, xs, out):
        tk.store(out, 0, x.view(dtype).shape[-1])
        tk.store(out, 1, xs[0].view(dtype).shape[-1])

    x, out = random((3, 7))[index], np.full(2, -1, np.int32)
    measure[1](x, [x], out)
    assert out.tolist() == [x.view(dtype).shape[-1]] * 2


def test_a_view_checks_at_run_time_what_the_signature_leaves_open():
    @tk.kernel(debug=True)
    def first_bytes(x, out):
        tk.store(out, 0, tk.load(x.view(tk.uint8), 0, 8))

    x, out = random(8), np.zeros(8, np.uint8)
    portable = first_bytes.compile(x, out, specialize=False)
    portable[1](x, out)
    assert_array_equal(out, x.view(np.uint8)[:8])
    with pytest.raises(tk.TileAssertionError, match="last axis of `x` is not contiguous"):
        portable[1](x[::2], out)


def test_a_launch_refuses_an_array_whose_counts_would_overflow():
    @tk.kernel
    def count(x, y: tk.IndexedWithInt64, out):
        tk.store(out, 0, x.view(tk.uint8).shape[1] + tk.num_tiles(y, 0, 2))

    def repeated(shape, strides):
        return np.lib.stride_tricks.as_strided(random(4), shape, strides)

    x, y, out = random((1, 4)), random(4), np.zeros(1, np.int32)
    with pytest.raises(OverflowError, match=f"x.stride0 is {2**29}, and the limit is {2**29 - 1}"):
        count[1](repeated((1, 4), (2**31, 4)), y, out)
    with pytest.raises(OverflowError, match="'y' is too large"):
        count[1](x, repeated((2**32,), (0,)), out)
    assert out[0] == 0
    count[1](x, y, out)
    assert out[0] == 18 and "vprintf" not in count.compile(x, y, out, arch="sm_90").ptx


def test_a_store_through_a_view_reaches_the_array():
    @tk.kernel
    def clear_signs(x):
        bits = x.view(tk.uint32)
        tk.store(bits, 0, tk.load(bits, 0, 8) & 0x7FFFFFFF)

    x = random(16)[::2]
    expected = np.abs(x)
    clear_signs[1](x)
    assert_array_equal(x, expected)


def test_annotations_fix_extents_and_widen_integers():
    fixed = Annotated[tk.Array, tk.ArrayAnnotation(static_shape_dims=(-1,))]

    @tk.kernel
    def fill(x: fixed, wide: tk.IndexedWithInt64, n: tk.ScalarInt64):
        tk.static_assert(wide.shape[0].dtype == n.dtype == tk.int64)
        tk.store(x, 0, tk.full(x.shape, n + wide.shape[0], tk.int64))

    x = np.zeros(8, np.int64)
    fill[1](x, np.zeros(3), 2**40)
    assert x.tolist() == [2**40 + 3] * 8


def test_annotations_check_their_arguments():
    assert tk.ListAnnotation(element=tk.IndexedWithInt64).element.index_dtype is tk.int64
    with pytest.raises(ValueError, match="int32 or int64"):
        tk.ArrayAnnotation(index_dtype=tk.int16)
    with pytest.raises(TypeError, match="tuple of integers"):
        tk.ArrayAnnotation(static_shape_dims=0)
    with pytest.raises(TypeError, match="ArrayAnnotation"):
        tk.ListAnnotation(element=int)


def test_function_says_where_a_helper_may_be_called():
    on_device = tk.function(lambda x: x + 1)
    anywhere = tk.function(host=True)(lambda x: x * 2)
    on_host = tk.function(host=True, tile=False)(lambda x: x - 1)

    @tk.kernel
    def call(out):
        tk.store(out, 0, anywhere(on_device(tk.assume_divisible_by(tk.bid(0), 48))))

    out = np.zeros(1, np.int32)
    call[1](out)
    assert (out[0], anywhere(4), on_host(4)) == (2, 8, 3)
    with pytest.raises(RuntimeError, match="device function"):
        on_device(1)
    refuse(lambda: on_host(1), [], tk.TileError, "tile=False")


@pytest.mark.parametrize(
    "function, match",
    [
        (lambda x: x.slice(0, 3, 1), "start <= stop"),
        (lambda x: x.slice(2, 0, 1), "out of range"),
        (lambda x: x.view(tk.int8), "contiguous"),
        (lambda x: len(x), "shape"),
        (lambda x: tk.assume_divisible_by(10, 4), "not divisible"),
    ],
)
def test_misuse_is_explained(function, match):
    refuse(function, [np.zeros((4, 4), np.int32).T], tk.TileTypeError, match)


@pytest.mark.parametrize(
    "access, good, bad, match",
    [
        (lambda xs, n: xs[n], 1, 2, "index 2 is out of bounds for list xs of length 2"),
        (lambda xs, n: xs[n], 0, -1, "index -1 is out of bounds"),
        (lambda xs, n: xs[0].slice(1, 1, n), 4, 5, "slice 1:5 of axis 1 is out of bounds"),
        (lambda xs, n: xs[0].slice(0, n, 2), 2, 3, "slice 3:2 of axis 0 is out of bounds"),
        (lambda xs, n: xs[0].get_raw_memory().load_offset(n), -8, -9, "run from -8 to 3"),
        (lambda xs, n: xs[0].get_raw_memory().store_offset(9, 1, mask=n > 0), 0, 1, "offset 9"),
        (lambda xs, n: xs[n].get_raw_memory().load_offset(0), 0, 1, "run from 0 to -1"),
    ],
)
def test_a_debug_build_checks_what_is_otherwise_trusted(access, good, bad, match):
    @tk.kernel(debug=True)
    def run(xs, n):
        access(xs, n)

    arrays = [np.zeros((3, 4), np.int32)[::-1], np.zeros((0, 4), np.int32)]
    run[1](arrays, good)
    with pytest.raises(tk.TileIndexError, match=match):
        run[1](arrays, bad)


@pytest.mark.parametrize("start, stop", [(1, 7), (0, 5)], ids=["misaligned", "odd"])
def test_a_view_of_larger_items_asserts_that_rows_hold_them(start, stop):
    @tk.kernel(debug=True)
    def widen(x):
        x.slice(1, start, stop).view(tk.int64)

    with pytest.raises(tk.TileAssertionError, match="not whole, aligned int64"):
        widen[1](np.zeros((3, 8), np.int32))
