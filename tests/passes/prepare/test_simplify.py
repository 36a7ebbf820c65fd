from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.prepare.simplify import (
    accumulate_in_products,
    fuse_multiply_adds,
    hoist_invariants,
    simplify,
)


def test_a_repeated_op_is_shared_and_an_unused_one_dropped():
    assert_rewrites(
        simplify,
        before="""
            thread kernel(%p: global_pointer, %n: int32):
              %a = binary %n, %n function=add
              %b = binary %n, %n function=add
              %unused = unary %n function=neg
              %product = binary %a, %b function=mul
              write_element %p, [], [], %product
        """,
        after="""
            thread kernel(%p: global_pointer, %n: int32):
              %a = binary %n, %n function=add
              %product = binary %a, %a function=mul
              write_element %p, [], [], %product
        """,
    )


def test_the_two_zeros_are_different_constants():
    assert_leaves(
        simplify,
        """
        thread kernel(%p: global_pointer, %q: global_pointer):
          %positive: float32 = constant value=0.0
          %negative: float32 = constant value=-0.0
          write_element %p, [], [], %positive
          write_element %q, [], [], %negative
        """,
    )


def test_an_invariant_leaves_its_loop():
    assert_rewrites(
        hoist_invariants,
        before="""
            tile kernel(%start: int32, %stop: int32, %step: int32):
              for %start, %stop, %step, [%start]
                body(%i: int32, %total: int32):
                  %square = binary %step, %step function=mul
                  %next = binary %total, %square function=add
                  yield [%next]
        """,
        after="""
            tile kernel(%start: int32, %stop: int32, %step: int32):
              %square = binary %step, %step function=mul
              for %start, %stop, %step, [%start]
                body(%i: int32, %total: int32):
                  %next = binary %total, %square function=add
                  yield [%next]
        """,
    )


def test_a_read_stays_in_its_loop():
    assert_leaves(
        hoist_invariants,
        """
        tile kernel(%p: global_pointer, %offset: int64, %n: int32):
          for %n, %n, %n, [%n]
            body(%i: int32, %total: int32):
              %read = gather %p, %offset, _, %n
              %next = binary %total, %read function=add
              yield [%next]
        """,
    )


def summing_loop(dtype, body):
    return f"""
        tile kernel(%p: global_pointer, %at: int64[16,16], %a: float16[16,16], %n: int32):
          %zero: {dtype}[16,16] = constant value=0.0
          %sum = for %n, %n, %n, [%zero]
            body(%i: int32, %total: {dtype}[16,16]):{body}
              yield [%next]
          scatter %p, %at, _, %sum
    """


ADDED_AFTERWARDS = """
              %product = mma %a, %a, %zero
              %next = binary %total, %product function=add"""
ACCUMULATED = """
              %next = mma %a, %a, %total"""


def test_a_loops_total_becomes_the_accumulator():
    assert_rewrites(
        accumulate_in_products,
        before=summing_loop("float32", ADDED_AFTERWARDS),
        after=summing_loop("float32", ACCUMULATED),
    )


def test_a_total_takes_in_one_product_and_is_then_added_to():
    scaled = """
              %scaled = binary %first, %first function=mul
              %next = binary %first, %scaled function=add"""
    start = """
              %before = mma %a, %a, %total"""
    added = """
              %product = mma %a, %a, %zero
              %first = binary %before, %product function=add"""
    accumulated = """
              %first = mma %a, %a, %before"""
    assert_rewrites(
        accumulate_in_products,
        before=summing_loop("float32", start + added + scaled),
        after=summing_loop("float32", start + accumulated + scaled),
    )


def test_a_float16_total_does_not():
    assert_leaves(accumulate_in_products, summing_loop("float16", ADDED_AFTERWARDS))


def test_a_product_and_a_difference_fuse():
    assert_rewrites(
        fuse_multiply_adds,
        before="""
            thread kernel(%p: global_pointer, %x: float32, %y: float32, %z: float32):
              %product = binary %x, %y function=mul
              %result = binary %product, %z function=sub
              write_element %p, [], [], %result
        """,
        after="""
            thread kernel(%p: global_pointer, %x: float32, %y: float32, %z: float32):
              %negated = unary %z function=neg
              %result = fma %x, %y, %negated
              write_element %p, [], [], %result
        """,
    )


def test_a_product_that_rounds_differently_does_not_fuse():
    assert_leaves(
        fuse_multiply_adds,
        """
        thread kernel(%p: global_pointer, %x: float32, %y: float32, %z: float32):
          %product = binary %x, %y function=mul rounding=rz
          %result = binary %product, %z function=add
          write_element %p, [], [], %result
        """,
    )
