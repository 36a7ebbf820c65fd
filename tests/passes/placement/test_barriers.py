"""A block sees its own stores in program order, and pays for a barrier only when it must."""

import numpy as np
from numpy.testing import assert_array_equal

import tilekit as tk
from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.placement.barriers import place_barriers


def barriers(kernel, *arguments):
    return kernel.compile(*arguments).lowered_ir.split().count("barrier")


def test_an_update_in_place_needs_none():
    @tk.kernel
    def double(x, steps):
        for i in range(steps):
            tk.store(x, (i,), tk.load(x, (i,), (1024,)) * 2)

    assert barriers(double, np.zeros(4096, np.float32), 4) == 0


def test_arguments_that_overlap_are_ordered():
    @tk.kernel
    def copy(source, target):
        tk.store(target, (0,), tk.load(source, (0,), (1024,)))

    x = np.arange(1028, dtype=np.int32)
    assert barriers(copy, x[:-4], x[4:].copy()) == 0
    assert barriers(copy, x[:-4], x[4:]) == 1
    copy[1](x[:-4], x[4:])
    assert_array_equal(x[4:], np.arange(1024))


def test_a_store_in_one_arm_or_an_earlier_iteration_is_seen():
    @tk.kernel
    def reverse_again(x, rounds):
        backwards = 1023 - tk.arange(1024, dtype=tk.int32)
        for i in range(rounds):
            flipped = tk.gather(x, backwards)
            if i == 1:
                continue
            tk.store(x, (0,), flipped + 1)

    x = np.arange(1024, dtype=np.int32)
    reverse_again[1](x, 4)
    assert_array_equal(x, np.arange(1024)[::-1] + 3)


def test_every_thread_sees_the_scalar_that_one_thread_wrote():
    @tk.kernel
    def count(counter, out):
        for _ in range(5):
            tk.store(counter, (0,), tk.load(counter, (0,), ()) + 1)
        ticket = tk.atomic_add(counter, 0, 10)
        tk.store(out, (0,), tk.full((1024,), ticket + tk.load(counter, (0,), ()), tk.int32))

    counter, out = np.zeros(1, np.int32), np.zeros(1024, np.int32)
    count[1](counter, out)
    assert_array_equal(out, 20)


def test_a_read_of_shared_memory_waits_for_the_write():
    assert_rewrites(
        place_barriers,
        before="""
            tile kernel(%x: int32[4]):
              %buffer = allocate size=16 offset=0
              write_shared %buffer, %x placement=(4,8)
              %y: int32[4] = read_shared %buffer, _ placement=(4,8)
        """,
        after="""
            tile kernel(%x: int32[4]):
              %buffer = allocate size=16 offset=0
              write_shared %buffer, %x placement=(4,8)
              barrier
              %y: int32[4] = read_shared %buffer, _ placement=(4,8)
        """,
    )


def test_buffers_that_do_not_overlap_need_none():
    text = """
        tile kernel(%x: int32[4]):
          %low = allocate size=16 offset=0
          %high = allocate size=16 offset=16
          write_shared %low, %x placement=(4,8)
          %y: int32[4] = read_shared %high, _ placement=(4,8)
    """
    assert_leaves(place_barriers, text)
