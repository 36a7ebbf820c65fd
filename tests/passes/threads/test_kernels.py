from support.ir_text import assert_leaves, assert_rewrites
from tilekit.arch import Arch
from tilekit.passes.threads.kernels import (
    mark_invariant_reads,
    place_shared_arrays,
    promise_parameters,
)


def test_shared_arrays_are_aligned_and_the_dynamic_one_comes_last():
    assert_rewrites(
        place_shared_arrays,
        Arch(90),
        before="""
            thread kernel():
              shared_array size=20
              shared_array size=0
              shared_array size=64
        """,
        after="""
            thread kernel() shared_bytes=96:
              shared_array size=20 offset=0
              shared_array size=0 offset=96
              shared_array size=64 offset=32
        """,
    )


def test_a_local_array_takes_no_shared_memory():
    assert_leaves(place_shared_arrays, "thread kernel():\n  local_array size=64", Arch(90))


def copying(target_group, invariant=False):
    return f"""
        thread kernel(
          %source: global_pointer alias_group=0
          %target: global_pointer alias_group={target_group}
        ):
          %x = read_element %source, [], [] dtype=int32 invariant={invariant}
          write_element %target, [], [], %x
    """


def test_a_read_that_no_write_can_reach_is_invariant():
    assert_rewrites(mark_invariant_reads, before=copying(1), after=copying(1, invariant=True))


def test_a_read_that_may_overlap_a_write_is_not():
    assert_leaves(mark_invariant_reads, copying(0))


def test_what_is_known_of_a_parameter_is_promised():
    assert_rewrites(
        promise_parameters,
        before="""
            thread kernel(%p: global_pointer divisor=16, %n: int32 minimum=1):
              write_element %p, [], [], %n
        """,
        after="""
            thread kernel(%p: global_pointer divisor=16, %n: int32 minimum=1):
              promise %p divisor=16
              promise %n minimum=1
              write_element %p, [], [], %n
        """,
    )


def test_nothing_is_promised_of_an_unknown_or_unused_parameter():
    assert_leaves(
        promise_parameters,
        """
        thread kernel(%p: global_pointer, %n: int32, %unused: int32 divisor=16):
          write_element %p, [], [], %n
        """,
    )
