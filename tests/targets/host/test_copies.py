import math

import numpy as np
import pytest

from support.host import Program, aligned, swizzled
from tilekit.codegen.llvm import TRUE, Reg, i32, i64, integer
from tilekit.errors import TileError
from tilekit.ir import types
from tilekit.ir.types import BoundMap

MBARRIER = 8192
SHARED_BYTES = MBARRIER + 16


def tensor_map(array, box, swizzle_bytes, dtype=None):
    strides = [stride // array.itemsize for stride in array.strides[-2::-1]]
    dtype = dtype or types.DTYPES[array.dtype.name]
    address = array.ctypes.data
    return BoundMap(address, dtype, array.shape[::-1], strides, box[::-1], swizzle_bytes)


def describe(p, tensor, box):
    """Write a map of `tensor` at run time, and give its pointer."""
    p.module.define("map", "@map = addrspace(1) global [128 x i8] zeroinitializer, align 128")
    pointer = Reg("ptr addrspace(1)", "@map")
    format = types.BoxFormat(types.int32, box[::-1], 4 * box[-1])
    extents, strides = map(i32, tensor.shape[::-1]), map(i64, tensor.strides[-2::-1])
    p.copies.describe(p.shared(4096), pointer, format, p.pointer(tensor, 0), [*extents], [*strides])
    return pointer


def start_load(p, origin, size, through=0):
    p.copies.init_mbarrier(p.shared(MBARRIER), 1)
    p.copies.arrive_expecting(p.shared(MBARRIER), size)
    p.copies.load_box(p.shared(), through, [i32(x) for x in origin[::-1]], p.shared(MBARRIER))


def test_cp_async_lands_group_by_group():
    source = np.arange(1, 97, dtype=np.int32)
    out = np.zeros((32, 9), np.int32)
    p = Program(source, out)
    indices = [p.code.add(p.tid, 32 * group) for group in range(3)]
    for index in indices:
        mask = p.code.icmp("ult", index, 90)
        p.copies.copy(p.shared(p.code.mul(index, 4)), p.row(source, index), 4, mask)
        p.copies.commit_copies()
    seen = []
    for pending in (3, 1, 0):
        p.copies.await_copies(pending)
        seen += [p.code.load("i32", p.own_word(index)) for index in indices]
    p.write(out, seen)
    p.run(shared_bytes=384)
    first, second, third = np.where(source <= 90, source, 0).reshape(3, 32)
    garbage = np.full(32, -1)
    expected = [garbage] * 3 + [first, second, garbage] + [first, second, third]
    np.testing.assert_array_equal(out.T, expected)


def test_more_cp_asyncs_than_the_queue_holds():
    source = aligned(np.arange(2048, dtype=np.int32).reshape(-1, 4))
    out = np.zeros_like(source)
    p = Program(source, out)
    with p.code.count(i32(0), len(source)) as row:
        p.copies.copy(p.shared(p.code.mul(row, 16)), p.row(source, row), 16, TRUE)
    p.copies.commit_copies()
    p.copies.await_copies(0)
    p.copy_words(out, to_shared=False)
    p.run(1, shared_bytes=SHARED_BYTES)
    np.testing.assert_array_equal(out, source)


BOXES = [  # The tensor's shape, the box, and its origin.
    ((20,), (16,), (8,)),
    ((19, 40), (16, 32), (-3, 16)),
    ((19, 40), (16, 8), (4, -4)),
    ((19, 40), (16, 16), (30, 0)),
    ((3, 5, 16), (2, 8, 16), (2, 0, 0)),
    ((2, 3, 2, 5, 12), (2, 2, 1, 4, 8), (0, 2, 1, 2, 8)),
]


def box_indices(shape, box, origin):
    """The coordinates of a box's elements that are inside the tensor, and a mask of them."""
    coordinates = np.moveaxis(np.indices(box), 0, -1) + origin
    inside = ((coordinates >= 0) & (coordinates < shape)).all(axis=-1)
    return tuple(coordinates[inside].T), inside


@pytest.mark.parametrize("at_run_time", [False, True])
@pytest.mark.parametrize("shape, box, origin", BOXES)
def test_tma_loads_fill_with_zeros_and_swizzle(shape, box, origin, at_run_time):
    tensor = aligned(np.arange(1, math.prod(shape) + 1, dtype=np.int32).reshape(shape))
    out, span = np.zeros(box, np.int32), 4 * box[-1]
    p = Program(tensor, out)
    start_load(p, origin, out.nbytes, describe(p, tensor, box) if at_run_time else 0)
    p.copies.await_phase(p.shared(MBARRIER), i32(0))
    p.copy_words(out, to_shared=False)
    p.run(1, shared_bytes=SHARED_BYTES, tensor_maps=[tensor_map(tensor, box, span)])
    indices, inside = box_indices(shape, box, origin)
    expected = np.zeros(box, np.int32)
    expected[inside] = tensor[indices]
    np.testing.assert_array_equal(out, swizzled(expected, span))


@pytest.mark.parametrize("shape, box, origin", [case for case in BOXES if min(case[2]) >= 0])
def test_tma_stores_clip(shape, box, origin):
    tile = np.arange(1, math.prod(box) + 1, dtype=np.int32).reshape(box)
    tensor, span = aligned(np.zeros(shape, np.int32)), 4 * box[-1]
    p = Program(image := swizzled(tile, span), tensor)
    p.copy_words(image, to_shared=True)
    p.copies.store_box(p.shared(), 0, [i32(x) for x in origin[::-1]])
    p.copies.await_box_stores(0, source_only=True)
    p.run(1, shared_bytes=SHARED_BYTES, tensor_maps=[tensor_map(tensor, box, span)])
    indices, inside = box_indices(shape, box, origin)
    expected = np.zeros(shape, np.int32)
    expected[indices] = tile[inside]
    np.testing.assert_array_equal(tensor, expected)


def test_tma_rounds_tfloat32_and_lands_only_at_the_wait():
    step = 2.0**-10
    values = [1 + 0.4 * step, 1 + 0.6 * step, 1 + 0.5 * step, -1 - 1.5 * step, np.inf, np.nan, 0, 3]
    tensor, out, early = aligned(np.float32(values)), np.zeros(8, np.float32), np.float32([0])
    p = Program(tensor, out, early)
    start_load(p, [0], 32)
    p.copy_words(early, to_shared=False)
    p.copies.await_phase(p.shared(MBARRIER), i32(0))
    p.copy_words(out, to_shared=False)
    p.run(1, shared_bytes=SHARED_BYTES, tensor_maps=[tensor_map(tensor, [8], 32, types.tfloat32)])
    assert np.isnan(early[0])
    np.testing.assert_array_equal(out, [1, 1 + step, 1, -1 - 2 * step, np.inf, np.nan, 0, 3])


def test_a_tma_store_reaches_global_memory_at_the_full_wait():
    ones, tensor, seen = np.ones(8, np.int32), aligned(np.zeros(8, np.int32)), np.int32([[5, 5]])
    p = Program(ones, tensor, seen)
    p.copy_words(ones, to_shared=True)
    p.copies.store_box(p.shared(), 0, [i32(0)])
    words = []
    for source_only in (True, False):
        p.copies.await_box_stores(0, source_only=source_only)
        words.append(p.load_word(p.pointer(tensor, 0)))
    p.write(seen, words)
    p.run(1, shared_bytes=32, tensor_maps=[tensor_map(tensor, [8], 32)])
    assert seen.tolist() == [[0, 1]]


def test_multicast_and_remote_arrivals():
    tensor, out = aligned(np.arange(64, dtype=np.int32)), np.zeros((2, 2), np.int32)
    p = Program(tensor, out)
    rank = p.threads.special("cluster_ctarank")
    full, done = p.shared(MBARRIER), p.shared(MBARRIER + 8)
    p.copies.init_mbarrier(full, 1)
    p.copies.init_mbarrier(done, 1)
    p.threads.cluster_barrier()
    p.copies.arrive_expecting(full, 256)
    half = p.shared(p.code.mul(rank, 128))
    p.copies.load_box(half, 0, [p.code.mul(rank, 32)], full, integer("i16", 3))
    p.copies.await_phase(full, i32(0))
    p.write(out, [p.code.load("i32", p.own_word(i32(n))) for n in (1, 33)], rank)
    p.copies.arrive(done, TRUE, p.code.binary("xor", rank, 1))
    p.copies.await_phase(done, i32(0))
    p.run(1, 2, SHARED_BYTES, [tensor_map(tensor, [32], 0)], cluster=2)
    assert out.tolist() == [[1, 33], [1, 33]]


def test_pausing_for_signals_is_never_taken_for_a_deadlock():
    p = Program(steps := aligned(np.zeros((1, 8), np.int32)))
    p.copies.init_mbarrier(full := p.shared(MBARRIER), 1)
    with p.code.count(i32(0), 1000) as step:
        p.copies.arrive_expecting(full, 32)
        p.copies.load_box(p.shared(), 0, [i32(0)], full)
        p.copies.await_phase(full, step)
        p.write(steps, [step])
    p.run(1, shared_bytes=SHARED_BYTES, tensor_maps=[tensor_map(steps[0], [8], 32)])
    assert steps[0, 0] == 999


def expect_too_much(p):
    start_load(p, [0], 48)
    p.copies.await_phase(p.shared(MBARRIER), i32(0))


def arrive_twice(p):
    start_load(p, [0], 32)
    p.copies.arrive(p.shared(MBARRIER), TRUE)


def overwrite_source(p):
    p.copies.store_box(p.shared(), 0, [i32(0)])
    p.code.store(i32(1), p.own_word())
    p.copies.await_box_stores(0, source_only=True)


def rewrite_a_map_in_use(p):
    start_load(p, [0], 32, describe(p, p.arrays[0], (8,)))
    describe(p, p.arrays[0], (8,))


def forget_the_fence(p):
    p.code.store(i32(1), p.own_word())
    p.copies.store_box(p.shared(), 0, [i32(0)])


def arrive_in_exited_block(p):
    p.copies.init_mbarrier(p.shared(), 1)
    p.copies.arrive(p.shared(), TRUE, i32(0))


MISTAKES = {
    "phase 0 lacks 0 of 1 arrivals and 16 bytes": expect_too_much,
    "no fence.proxy.async": forget_the_fence,
    "that a TMA load may still be using": rewrite_a_map_in_use,
    "map that has not been written": lambda p: start_load(p, [0], 32, p.parameter(0)),
    "one arrival too many": arrive_twice,
    "source of a TMA store changed": overwrite_source,
    r"reaches into block \(0, 0, 0\), which has exited": arrive_in_exited_block,
    "exited without waiting for a TMA load": lambda p: start_load(p, [0], 32),
    "must be a multiple of 16": lambda p: start_load(p, [1], 32),
    "has not been initialized": lambda p: p.copies.await_phase(p.shared(), i32(0)),
    "could still read": lambda p: p.copies.store_box(p.shared(), 0, [i32(0)]),
    "must be a multiple of 128": lambda p: p.copies.store_box(p.shared(64), 0, [i32(0)]),
    "only a load may start below zero": lambda p: p.copies.store_box(p.shared(), 0, [i32(-4)]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_errors(message):
    p = Program(tensor := aligned(np.zeros(8, np.int32)))
    p.at_line(9)
    MISTAKES[message](p)
    with pytest.raises(TileError, match=message) as caught:
        p.run(1, 2, SHARED_BYTES, [tensor_map(tensor, [8], 32)], cluster=2)
    assert caught.value.location.line == 9


def test_a_tensor_map_that_the_driver_would_refuse_is_an_error():
    p = Program(tensor := aligned(np.zeros((4, 9), np.int32)))
    with pytest.raises(TileError, match="strides in multiples of 16 bytes"):
        p.run(tensor_maps=[tensor_map(tensor, [4, 8], 32)])
