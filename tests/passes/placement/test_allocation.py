import itertools
import random

import pytest

from support.ir_text import assert_leaves, assert_rewrites
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Region
from tilekit.ir.ops.control import Loop, Yield
from tilekit.ir.ops.hardware import Allocate, WriteShared
from tilekit.ir.types import int32
from tilekit.layout.linear import LinearMap
from tilekit.options import Options
from tilekit.passes.placement.allocation import allocate_shared, assign_offsets


def use(buffer):
    return WriteShared(buffer.result, Builder().constant(0, int32), LinearMap(()))


def allocate(*ops):
    return assign_offsets(Kernel("test", Options(), body=Region(ops=[*ops, Yield()])))


def test_buffers_that_follow_each_other_share_their_bytes():
    buffers = [Allocate(1024) for _ in range(100)]
    assert allocate(*(op for buffer in buffers for op in (buffer, use(buffer)))) == 1024


def test_a_buffer_outlives_a_loop_that_uses_it():
    outer, inner, later = (Allocate(1024) for _ in range(3))
    loop = Loop((), Region(ops=[use(outer), inner, use(inner), Yield()]))
    assert allocate(outer, loop, later, use(later)) == 2048
    assert outer.offset != inner.offset


@pytest.mark.parametrize("seed", range(5))
def test_buffers_that_are_alive_together_never_overlap(seed):
    choose = random.Random(seed)
    buffers = [Allocate(16 * choose.randint(1, 99), choose.choice([16, 1024])) for _ in range(40)]
    events = choose.sample(buffers * 2, 80)
    ops = [use(buffer) if buffer in events[:n] else buffer for n, buffer in enumerate(events)]
    total, alive = allocate(*ops), set()
    for buffer in events:
        alive ^= {buffer}
        assert buffer.offset % buffer.alignment == 0 and buffer.offset + buffer.size <= total
        for low, high in itertools.pairwise(sorted(alive, key=lambda each: each.offset)):
            assert low.offset + low.size <= high.offset


def test_a_buffer_takes_the_place_of_one_that_is_no_longer_used():
    text = """
        tile kernel(%x: int32) {}:
          %kept = allocate size=2048 {}
          %first = allocate size=1024 {}
          write_shared %first, %x placement=()
          %second = allocate size=1024 {}
          write_shared %second, %x placement=()
          write_shared %kept, %x placement=()
    """
    after = text.format("shared_bytes=3072", "offset=0", "offset=2048", "offset=2048")
    assert_rewrites(allocate_shared, before=text.format("", "", "", ""), after=after)


def test_tiles_in_registers_get_no_place():
    text = """
        tile kernel(%x: int32[64]):
          %y = binary %x, %x function=add
    """
    assert_leaves(allocate_shared, text)
