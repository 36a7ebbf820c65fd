import numpy as np

from support.ir_text import assert_leaves, assert_rewrites
from tilekit import simt
from tilekit.passes.threads.unrolling import unroll_strided_loops


@simt.jit
def digest(x, stop, out):
    """The result depends on the order of the elements, and ends at the first zero."""
    total, last = 0, -1
    for i in range(simt.grid(1), stop, simt.gridsize(1)):
        if x[i] == 0:
            break
        total, last = (3 * total + x[i]) & 0xFFFF, i
    out[simt.grid(1)] = total, last


def test_every_count_of_iterations_gives_the_same_result():
    x, out = np.arange(1, 41), np.zeros((3, 2), np.int64)
    x[31] = 0
    for stop in range(-2, 41):
        digest[1, 3](x, stop, out)
        for thread in range(3):
            total, last = 0, -1
            for i in range(thread, min(stop, 31) if thread == 1 else stop, 3):
                total, last = (3 * total + x[i]) & 0xFFFF, i
            assert out[thread].tolist() == [total, last]
    assert digest.compile(x, 1, out).lowered_ir.count("rising_for") == 2


def test_a_loop_that_meets_other_threads_is_left_whole():
    @simt.jit
    def kernel(x, out):
        for i in range(simt.grid(1), x.size, simt.gridsize(1)):
            out[i] = simt.shfl_sync(-1, x[i], 0)

    assert kernel.compile(np.zeros(64), np.zeros(64)).lowered_ir.count("shuffle") == 1


PARAMETERS = """
    %p: global_pointer, %start: int64 minimum=0, %stop: int64, %step: int64 minimum=1
"""


def strided_loop(invariant):
    return f"""
        thread kernel({PARAMETERS}):
          for %start, %stop, %step, []
            body(%i: int64):
              read_element %p, [%i], [%step] dtype=int32 invariant={invariant}
    """


def test_rounds_of_four_iterations_run_before_the_original_loop():
    assert_rewrites(
        unroll_strided_loops,
        before=strided_loop(invariant=True),
        after=f"""
            thread kernel({PARAMETERS}):
              %0: int64 = constant value=0
              %positive = binary %stop, %0 function=max
              %most: int64 = constant value={2**58}
              %safe_stop = binary %positive, %most function=min
              %longest: int64 = constant value={2**58 // 3 + 1}
              %safe_step = binary %step, %longest function=min
              %3: int64 = constant value=3
              %reach = binary %safe_step, %3 function=mul
              %room = binary %safe_stop, %reach function=sub
              %0: int64 = constant value=0
              %limit = binary %room, %0 function=max
              %4: int64 = constant value=4
              %round = binary %safe_step, %4 function=mul
              %rest = for %start, %limit, %round, [%start]
                body(%i: int64, %unused: int64):
                  read_element %p, [%i], [%step] dtype=int32 invariant=True
                  %j = binary %i, %safe_step function=add
                  read_element %p, [%j], [%step] dtype=int32 invariant=True
                  %k = binary %j, %safe_step function=add
                  read_element %p, [%k], [%step] dtype=int32 invariant=True
                  %l = binary %k, %safe_step function=add
                  read_element %p, [%l], [%step] dtype=int32 invariant=True
                  %next = binary %l, %safe_step function=add
                  yield [%next]
              for %rest, %stop, %step, []
                body(%i: int64):
                  read_element %p, [%i], [%step] dtype=int32 invariant=True
        """,
    )


def test_reads_that_cannot_move_past_writes_are_not_worth_unrolling():
    assert_leaves(unroll_strided_loops, strided_loop(invariant=False))
