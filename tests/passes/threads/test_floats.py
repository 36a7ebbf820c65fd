import math

import numpy as np
import pytest

from support.ir_text import assert_leaves, assert_rewrites
from tilekit import simt
from tilekit.passes.threads.floats import narrow_floats

EDGES = [0, 1e-45, 3e-39, 0.1, 0.5, 1, 3, 2**24, 3e38, math.inf]
EDGES = np.array([*EDGES, *np.negative(EDGES), math.nan], np.float32)


def greatest_so_far(x, y):
    greatest = -math.inf
    for step in range(simt.blockDim.y + 1):
        if (candidate := y if step else x) > greatest:
            greatest = candidate
    return greatest


def elementwise(function, **options):
    @simt.jit(**options)
    def kernel(out, x, y):
        i = simt.grid(1)
        if i < out.size:
            out[i] = function(x[i], y[i])

    return kernel


def operands():
    scattered = np.random.default_rng(0).integers(0, 2**32, (2, 600), np.uint32).view(np.float32)
    return [np.append(edges, more) for edges, more in zip(np.meshgrid(EDGES, EDGES), scattered)]


@pytest.mark.parametrize(
    "function, stays_double",
    [
        (lambda x, y: x / 3, False),
        (lambda x, y: 0.25 * x - y, False),
        (lambda x, y: -(1 + (x if x > 0 else 0)), False),
        (lambda x, y: max(x * 3, 1e-12), False),
        (lambda x, y: math.sqrt(abs(max(x, -2))), False),
        (lambda x, y: (x > 0.1) + 2 * (0.1 >= y) + 4 * (x == 0.1) + 8 * (y < 1e300), False),
        (greatest_so_far, False),
        (lambda x, y: x * 0.1, True),
        (lambda x, y: x * 2 / 4, True),
        (lambda x, y: (x if y > 0 else 1e-60) * y, True),
    ],
)
def test_results_are_those_of_float64(function, stays_double):
    x, y = operands()
    narrow, wide = np.zeros_like(x), np.zeros(x.size)
    kernel = elementwise(function)
    kernel.forall(x.size)(narrow, x, y)
    with np.errstate(all="ignore"):
        kernel.forall(x.size)(wide, x.astype(np.float64), y.astype(np.float64))
        np.testing.assert_array_equal(narrow, wide.astype(np.float32))
    compiled = kernel.compile(narrow, x, y, arch="sm_90")
    assert (".f64" in compiled.ptx) == stays_double
    assert any("makes this arithmetic float64" in r for r in compiled.remarks) == stays_double


def test_fastmath_does_not_approximate_a_narrowed_division():
    x = np.ones(4, np.float32)
    kernel = elementwise(lambda x, y: 1 / x, fastmath=True)
    assert "approx" not in kernel.compile(x, x, x, arch="sm_90").ptx


def scaling_by(factor):
    return f"""
        thread kernel(%p: global_pointer, %x: float32):
          %factor: float64 = constant value={factor}
          %wide = cast %x dtype=float64
          %product = binary %wide, %factor function=mul
          %result = cast %product dtype=float32
          write_element %p, [], [], %result
    """


def test_one_product_of_exact_values_is_done_in_float32():
    assert_rewrites(
        narrow_floats,
        before=scaling_by(1.5),
        after="""
            thread kernel(%p: global_pointer, %x: float32):
              %factor: float32 = constant value=1.5
              %result = binary %x, %factor function=mul
              write_element %p, [], [], %result
        """,
    )


def test_a_factor_that_float32_cannot_hold_keeps_the_product_wide():
    (remark,) = assert_leaves(narrow_floats, scaling_by(0.1)).remarks
    assert "makes this arithmetic float64" in str(remark)
