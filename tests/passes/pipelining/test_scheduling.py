import operator

import numpy as np
import pytest

from support.ir_text import assert_leaves, assert_rewrites, parse
from support.loop_text import WGMMA
from tilekit.ir.ops.arithmetic import Binary
from tilekit.ir.ops.control import BlockCount, BlockId
from tilekit.ir.ops.memory import View
from tilekit.passes.pipelining.scheduling import schedule_blocks


def test_blocks_that_do_equal_work_become_iterations_of_a_loop():
    before = """
        tile kernel(%out: global_pointer, %n: int32):
          %array = view %out, [%n], [%n] dtype=int32
          %block = block_id axis=0
          %tile = broadcast %block shape=(1,)
          store %array, [%block], %tile
    """
    after = """
        tile kernel(%out: global_pointer, %n: int32) persistent=True:
          %grid0 = user_grid axis=0
          %width = cast %grid0 dtype=uint32
          %grid1 = user_grid axis=1
          %height = cast %grid1 dtype=uint32
          %grid2 = user_grid axis=2
          %depth = cast %grid2 dtype=uint32
          %area = binary %width, %height function=mul
          %volume = binary %area, %depth function=mul
          %first = block_id axis=0
          %stride = block_count axis=0
          %stop = cast %volume dtype=int32
          for %first, %stop, %stride, []
            body(%i: int32):
              %number = cast %i dtype=uint32
              %x = binary %number, %width function=mod
              %block = cast %x dtype=int32
              %row = binary %number, %width function=floordiv
              %y = binary %row, %height function=mod
              %block1 = cast %y dtype=int32
              %z = binary %row, %height function=floordiv
              %block2 = cast %z dtype=int32
              %array = view %out, [%n], [%n] dtype=int32
              %tile = broadcast %block shape=(1,)
              store %array, [%block], %tile
    """
    assert_rewrites(schedule_blocks, before=before, after=after)


@pytest.mark.parametrize(("bounds", "longest"), [("%start, %x", 199), ("%x, %start", 0)])
def test_a_triangular_problem_starts_with_its_longest_blocks(bounds, longest):
    kernel = parse(f"""
        tile kernel(%a: shared_pointer, %start: int32, %step: int32, %p: global_pointer):
          %x = block_id axis=0
          %y = block_id axis=1
          %z = block_id axis=2
          %place = view %p, [%x, %y, %z], [%x, %y, %z] dtype=int32
          for {bounds}, %step, []
            body(%k: int32):
              %square: float32[64,64] = product %a, %a, _ {WGMMA}
    """)
    schedule_blocks(kernel)
    grid = 200, 3, 3  # Groups of two rows, and one row left over.
    launched = np.indices(grid[::-1]).reshape(3, -1)[::-1]

    def evaluate(value):
        op = value.producer
        if isinstance(op, BlockId | BlockCount):
            return (launched if isinstance(op, BlockId) else grid)[op.axis]
        operands = list(map(evaluate, op.operands))
        if isinstance(op, Binary):
            return (getattr(operator, op.function, None) or getattr(np, f"{op.function}imum"))(
                *operands
            )
        return operands[0] if operands else op.value

    x, y, z = map(evaluate, kernel.body.find(View)[0].extents)
    assert sorted(zip(x, y, z)) == list(np.ndindex(grid))
    assert abs(x[-400:] - longest).tolist() == [n // 2 for n in range(400)]


def test_blocks_that_signal_another_launch_keep_their_order():
    text = """
        tile kernel():
          %block = block_id axis=0
          launch_dependents
    """
    assert_leaves(schedule_blocks, text)


@pytest.mark.parametrize("adds", [False, True])
def test_a_loop_with_two_sums_that_also_adds_to_memory_is_not_made_persistent(adds):
    kernel = parse(f"""
        tile kernel(%a: shared_pointer, %n: int32, %p: global_pointer):
          %array = view %p, [%n, %n], [%n, %n] dtype=float32
          %zeros: float32[64,64] = constant value=0.0
          %dk, %dv = for %n, %n, %n, [%zeros, %zeros]
            body(%i: int32, %k: float32[64,64], %v: float32[64,64]):
              %next_k: float32[64,64] = product %a, %a, %k {WGMMA}
              %next_v: float32[64,64] = product %a, %a, %v {WGMMA}
              store %array, [%i, %n], %zeros adds={adds}
              yield [%next_k, %next_v]
    """)
    schedule_blocks(kernel)
    assert kernel.persistent != adds
