import numpy as np
import pytest

from support.host import ALL_LANES, Program
from tilekit.codegen.llvm import i32
from tilekit.errors import TileError


def test_every_thread_of_a_3d_launch_knows_its_place():
    grid, block = (2, 3, 2), (5, 3, 3)
    out = np.full((12 * 45, 7), -1, np.int32)
    p = Program(out)
    index, places = i32(0), []
    for name, extents in (("ctaid", "nctaid"), ("tid", "ntid")):
        for axis in (2, 1, 0):
            places.append(p.threads.special(name, axis))
            index = p.code.add(p.code.mul(index, p.threads.special(extents, axis)), places[-1])
    p.write(out, [*places, p.threads.special("laneid")], index)
    p.run(block, grid)
    np.testing.assert_array_equal(out[:, :6], list(np.ndindex(*grid[::-1], *block[::-1])))
    np.testing.assert_array_equal(out[:, 6], np.arange(len(out)) % 45 % 32)


@pytest.mark.parametrize("synchronized", [True, False])
def test_reading_another_warps_word_needs_a_barrier(synchronized):
    out = np.zeros(100, np.int32)
    p = Program(out, model="thread")
    p.code.store(p.tid, p.own_word())
    if synchronized:
        p.threads.barrier(i32(0))
    p.write(out, [p.code.load("i32", p.own_word(p.code.binary("sub", i32(99), p.tid)))])
    p.run(100, shared_bytes=400)
    assert (out == np.arange(100)[::-1]).all() == synchronized


@pytest.mark.parametrize("partner", [1, 32])
@pytest.mark.parametrize("missing", [None, "after the store", "after the load"])
def test_a_race_in_a_tile_kernel_is_an_error(missing, partner):
    def synchronize(place):
        if place != missing and partner == 32:
            p.threads.barrier(i32(0))
        elif place != missing or partner == 32:
            p.threads.warp_barrier(ALL_LANES)

    p = Program(out := np.zeros(64, np.int32))
    with p.code.count(i32(0), 2):
        p.at_line(3)
        p.code.store(p.tid, p.own_word())
        synchronize("after the store")
        p.at_line(4)
        p.write(out, [p.code.load("i32", p.own_word(p.code.binary("xor", p.tid, partner)))])
        synchronize("after the load")
    if missing is None:
        p.run(64, grid=2, shared_bytes=256)
        np.testing.assert_array_equal(out, np.arange(64) ^ partner)
    else:
        with pytest.raises(TileError, match=r"races with a (load|store) \(program.py:[34]\)"):
            p.run(64, shared_bytes=256)


def test_every_other_block_runs_its_warps_backwards():
    last = np.zeros(4, np.int32)
    p = Program(last)
    p.write(last, [p.tid], p.threads.special("ctaid"))
    p.run(96, grid=4)
    assert last.tolist() == [95, 31, 95, 31]


def test_a_barrier_does_not_wait_for_threads_that_exited():
    out = np.zeros(128, np.int32)
    p = Program(out)
    with p.when("uge", p.tid, 40):
        p.code.leave("ret void")
    p.code.store(p.tid, p.own_word())
    p.threads.barrier(i32(0))
    p.write(out, [p.code.load("i32", p.own_word(i32(39)))])
    p.run(128, shared_bytes=512)
    np.testing.assert_array_equal(out, [39] * 40 + [0] * 88)


def test_named_barriers_hand_values_from_a_producer_to_a_consumer():
    out = np.zeros(32, np.int32)
    p = Program(out)
    total = p.code.variable(i32(0))
    with p.when("ult", p.tid, 64), p.code.count(i32(0), 5) as step:
        with p.when("uge", p.tid, 32):
            p.code.store(p.code.mul(p.tid, step), p.own_word())
            p.threads.barrier_arrive(i32(1), 64)
            p.threads.barrier(i32(2), 64)
        with p.when("ult", p.tid, 32):
            p.threads.barrier(i32(1), 64)
            value = p.code.load("i32", p.own_word(p.code.add(p.tid, 32)))
            total.set(p.code.add(total.get(), value))
            p.threads.barrier_arrive(i32(2), 64)
            p.write(out, [total.get()])
    p.threads.barrier(i32(0))
    p.run(96, shared_bytes=256)
    np.testing.assert_array_equal(out, 10 * np.arange(32, 64))


def test_shuffles():
    out = np.zeros((64, 4), np.int32)
    p = Program(out)
    modes = ("idx", "up", "down", "bfly")
    p.write(out, [p.threads.shuffle(mode, p.tid, i32(37), ALL_LANES) for mode in modes])
    p.run(64)
    tid = np.arange(64)
    lane = tid % 32
    up, down = np.where(lane >= 5, tid - 5, tid), np.where(lane < 27, tid + 5, tid)
    np.testing.assert_array_equal(out.T, [tid - lane + 5, up, down, tid ^ 5])


def test_groups_of_lanes_meet_apart_and_outsiders_give_garbage():
    out = np.zeros((32, 2), np.int32)
    p = Program(out)
    is_odd = p.code.icmp("ne", p.code.and_(p.tid, 1), 0)
    members = p.code.select(is_odd, i32(0xAAAAAAAA), i32(0x55555555))
    with p.code.when(is_odd):
        p.threads.warp_barrier(members)
    p.write(out, [p.threads.shuffle("bfly", p.tid, i32(n), members) for n in (2, 1)])
    p.run()
    np.testing.assert_array_equal(out.T, [np.arange(32) ^ 2, [-1] * 32])


def test_a_lane_must_be_in_its_own_mask():
    p = Program()
    p.threads.warp_barrier(i32(0xFFFF))
    with pytest.raises(TileError, match=r"thread \(16, 0, 0\).* member mask 0x0000ffff"):
        p.run()


def test_a_deadlock_names_each_wait():
    p = Program()
    with p.when("ult", p.tid, 32):
        p.at_line(3)
        p.threads.barrier(i32(1), 64)
    p.at_line(5)
    p.threads.barrier(i32(0))
    with pytest.raises(TileError) as caught:
        p.run(96)
    assert caught.value.location.line == 3
    assert caught.value.message.splitlines() == [
        "deadlock: every thread that is left is waiting",
        "  block (0, 0, 0), threads 0-31: at a barrier (program.py:3)",
        "  block (0, 0, 0), threads 32-95: at a barrier (program.py:5)",
    ]


def test_an_aligned_instruction_in_divergent_code_is_a_deadlock():
    p = Program()
    for predicate in ("ult", "uge"):
        with p.when(predicate, p.tid, 16):
            p.memory.load_matrices(p.shared(), 1, transposed=False)
    with pytest.raises(TileError, match="ldmatrix, for other lanes of the warp"):
        p.run(shared_bytes=16)


def test_threads_must_agree_on_a_barriers_size():
    p = Program()
    with p.when("ult", p.tid, 32):
        p.threads.barrier(i32(1), 64)
    p.threads.barrier(i32(1), 96)
    with pytest.raises(TileError, match="expects 96 threads, unlike the others at barrier 1"):
        p.run(96)


def test_a_block_has_sixteen_barriers():
    p = Program()
    p.threads.barrier(i32(16))
    with pytest.raises(TileError, match="has number 16"):
        p.run()


def test_a_cluster_barrier_joins_its_blocks():
    published, out = np.zeros(6, np.int32), np.zeros((6, 2), np.int32)
    p = Program(published, out)
    block = p.threads.special("ctaid")
    p.write(published, [p.code.add(block, 10)], block)
    p.threads.cluster_barrier()
    (seen,) = p.read(published, index=p.code.binary("xor", block, 1))
    p.write(out, [seen, p.threads.special("cluster_ctarank")], block)
    p.run(64, grid=6, cluster=2)
    np.testing.assert_array_equal(out.T, [[11, 10, 13, 12, 15, 14], [0, 1] * 3])
