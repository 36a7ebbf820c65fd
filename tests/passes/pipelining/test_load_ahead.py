import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import copying_loop
from tilekit.passes.pipelining.load_ahead import load_ahead


def test_each_iteration_loads_for_the_next():
    after = """
        tile kernel(%x: global_pointer alias_group=0, %out: global_pointer alias_group=1):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %10: int32 = constant value=10
          %source = view %x, [%10], [%1] dtype=float32
          %target = view %out, [%10], [%1] dtype=float32
          %runs: bool_ = constant value=True
          %start: int32 = constant value=0
          %first: float32[128] = if %runs
            then:
              %loaded = load %source, [%start] shape=(128,)
              yield [%loaded]
            otherwise:
              %unused: float32[128] = constant value=0
              yield [%unused]
          %last = for %0, %10, %1, [%first]
            body(%i: int32, %tile: float32[128]):
              %stop: int64 = constant value=10
              %wide = cast %i dtype=int64
              %step: int64 = constant value=1
              %ahead = binary %wide, %step function=add
              %exists = compare %ahead, %stop predicate=lt
              %j = cast %ahead dtype=int32
              %next: float32[128] = if %exists
                then:
                  %loaded = load %source, [%j] shape=(128,)
                  yield [%loaded]
                otherwise:
                  %unused: float32[128] = constant value=0
                  yield [%unused]
              store %target, [%i], %tile
              yield [%next]
    """
    assert_rewrites(load_ahead, 32, before=copying_loop(), after=after)


def test_a_load_stays_behind_a_store_that_may_overlap_it():
    assert_leaves(load_ahead, copying_loop(group=0), 32)


@pytest.mark.parametrize("streams, early", [(2, 2), (3, 0)])
def test_a_persistent_loop_loads_all_its_tiles_ahead_or_none(streams, early):
    @tk.kernel
    def add_rows(x, out):
        for i in range(tk.bid(0), out.shape[0], tk.num_blocks(0)):
            tiles = [tk.load(x, (n, i, 0), (1, 1, 4096)) for n in range(streams)]
            tk.store(out, (i, 0), sum(tiles).reshape((1, 4096)))

    x = np.arange(streams * 5 * 4096, dtype=np.float32).reshape(streams, 5, 4096)
    add_rows[2](x, out := np.zeros_like(x[0]))
    assert_array_equal(out, x.sum(0))
    before_loop = add_rows.compile(x, out, arch="sm_90").lowered_ir.partition("body(")[0]
    assert before_loop.count("= load") == early
