from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.counters import solve_counters


def walking_by(increment):
    return f"""
        tile kernel(%p: global_pointer, %first: int64, %stride: int64, %n: int32):
          %zero: int32 = constant value=0
          %one: int32 = constant value=1
          for %zero, %n, %one, [%first]
            body(%i: int32, %offset: int64):
              %x = gather %p, %offset, _, %zero
              scatter %p, %first, _, %x
              %next = binary %offset, {increment} function=add
              yield [%next]
    """


def test_an_offset_is_computed_from_the_index():
    assert_rewrites(
        solve_counters,
        before=walking_by("%stride"),
        after="""
            tile kernel(%p: global_pointer, %first: int64, %stride: int64, %n: int32):
              %zero: int32 = constant value=0
              %one: int32 = constant value=1
              for %zero, %n, %one, []
                body(%i: int32):
                  %done = cast %i dtype=int64
                  %distance = binary %stride, %done function=mul
                  %offset = binary %first, %distance function=add
                  %x = gather %p, %offset, _, %zero
                  scatter %p, %first, _, %x
        """,
    )


def test_an_offset_that_doubles_is_still_carried():
    assert_leaves(solve_counters, walking_by("%offset"))
