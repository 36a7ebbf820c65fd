import itertools
import random

import pytest

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Region
from tilekit.ir.ops.control import Loop, Yield
from tilekit.ir.ops.hardware import Allocate, WriteShared
from tilekit.ir.types import int32
from tilekit.layout.linear import LinearMap
from tilekit.options import Options
from tilekit.passes.placement.allocation import assign_offsets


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
