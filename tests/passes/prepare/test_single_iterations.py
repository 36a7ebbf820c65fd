from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.single_iterations import inline_single_iterations


def start(stop, group=1):
    return f"""
        tile kernel(%x: global_pointer alias_group=0, %out: global_pointer alias_group={group}):
          %0: int32 = constant value=0
          %1: int32 = constant value={stop}
          %source = view %x, [%1], [%1] dtype=float32
          %target = view %out, [%1], [%1] dtype=float32
          %first = load %source, [%0] shape=(128,)
          store %target, [%1], %first"""


def loop(stop, group=1):
    return f"""{start(stop, group)}
          %step: int32 = constant value=1
          %total = for %0, %1, %step, [%first]
            body(%i: int32, %sum: float32[128]):
              %tile = load %source, [%i] shape=(128,)
              %next = binary %sum, %tile function=add
              yield [%next]
          store %target, [%0], %total
    """


def test_a_single_iteration_uses_the_tile_that_was_loaded_before():
    after = f"""{start(1)}
          %total = binary %first, %first function=add
          store %target, [%0], %total
    """
    assert_rewrites(inline_single_iterations, before=loop(1), after=after)


def test_a_tile_that_may_have_been_written_is_loaded_again():
    after = f"""{start(1, group=0)}
          %tile = load %source, [%0] shape=(128,)
          %total = binary %first, %tile function=add
          store %target, [%0], %total
    """
    assert_rewrites(inline_single_iterations, before=loop(1, group=0), after=after)


def test_a_loop_of_two_iterations_or_of_none_is_left():
    assert_leaves(inline_single_iterations, loop(2))
    assert_leaves(inline_single_iterations, loop(0))
