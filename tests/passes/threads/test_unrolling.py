import numpy as np

from tilekit import simt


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
