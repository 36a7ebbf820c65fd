from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import WGMMA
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


def test_a_triangular_problem_starts_with_its_last_blocks():
    before = f"""
        tile kernel(%a: shared_pointer, %start: int32, %step: int32):
          %block = block_id axis=0
          for %start, %block, %step, []
            body(%k: int32):
              %square: float32[64,64] = product %a, %a, _ {WGMMA}
    """
    after = f"""
        tile kernel(%a: shared_pointer, %start: int32, %step: int32):
          %count = block_count axis=0
          %1: int32 = constant value=1
          %last = binary %count, %1 function=sub
          %launched = block_id axis=0
          %block = binary %last, %launched function=sub
          for %start, %block, %step, []
            body(%k: int32):
              %square: float32[64,64] = product %a, %a, _ {WGMMA}
    """
    assert_rewrites(schedule_blocks, before=before, after=after)


def test_blocks_that_signal_another_launch_keep_their_order():
    text = """
        tile kernel():
          %block = block_id axis=0
          launch_dependents
    """
    assert_leaves(schedule_blocks, text)
