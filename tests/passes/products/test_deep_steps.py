import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.ir_text import assert_leaves, assert_rewrites
from support.matrices import exact, integers
from tilekit.passes.products.deep_steps import deepen_steps

START = """
        tile kernel(%x: global_pointer, %rows: int32, %depth: int32):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %32: int32 = constant value=32
          %zeros: float32[64,64] = constant value=0.0
          %array = view %x, [%rows, %depth], [%depth, %1] dtype=float16"""


def squares(depth=32, step="%32", more="", padding="0.0"):
    return f"""
          %total = for %0, %depth, {step}, [%zeros]
            body(%k: int32, %sum: float32[64,64]):
              %a = load %array, [%0, %k] shape=(64,{depth}) padding={padding} vector=(1,2,4)
              %stored = load %array, [%1, %k] shape=(64,{depth}) padding=0.0 vector=(1,2,4)
              %b = permute %stored axes=(1,0){more}
              %next = mma %a, %b, %sum
              yield [%next]
    """


def test_two_steps_become_one():
    after = f"""{START}
          %2: int32 = constant value=2
          %64: int32 = constant value=64{squares(64, "%64")}"""
    assert_rewrites(deepen_steps, before=START + squares(), after=after)


@pytest.mark.parametrize(
    "loop",
    [
        squares(step="%1"),
        squares(depth=16),
        squares(padding="1.0"),
        squares(more="\n              store %array, [%0, %k], %a"),
    ],
    ids=["overlapping", "with gaps", "padded with ones", "with an effect"],
)
def test_other_loops_keep_their_steps(loop):
    assert_leaves(deepen_steps, START + loop)


def test_nothing_past_the_last_step_reaches_the_sum():
    @tk.kernel
    def partial_product(a, b, out, steps):
        total = tk.zeros((64, 32), tk.float32)
        for k in range(steps):
            total = tk.mma(tk.load(a, (0, k), (64, 16)), tk.load(b, (k, 0), (16, 32)), total)
        tk.store(out, (0, 0), total)

    for steps in (-1, 0, 1, 4, 5, 7):
        a, b = integers((64, 128), np.float16), integers((128, 32), np.float16, seed=1)
        end, out = 16 * max(steps, 0), np.ones((64, 32), np.float32)
        a[:, end:] = b[end:] = np.nan
        partial_product[1](a, b, out, steps)
        assert_array_equal(out, exact(a[:, :end], b[:end]))
    remarks = partial_product.compile(a, b, out, steps, arch="sm_90").remarks
    assert any("multiplies 4 steps at a time" in remark for remark in remarks)
