import pytest

from support.ir_text import assert_leaves, assert_rewrites, parse
from support.loop_text import ARRAY, WGMMA, WGMMA_FROM_REGISTERS
from support.product_text import ONE_BOX
from tilekit.ir.ops.control import For
from tilekit.passes.pipelining.overlap import overlap_products

START = f"""
        tile kernel(%x: global_pointer, %q: shared_pointer, %memory: shared_pointer):
          {ARRAY}
          %ring = ring %memory, %memory slot_bytes=8192 stages=2"""

ATTENTION = f"""{START}
          %total = for %0, %640, %64, [%zeros]
            body(%j: int32, %out: float32[64,64]):
              %scores: float32[64,64] = product %q, %q, _ {WGMMA}
              %weights = unary %scores function=exp
              %p = cast %weights dtype=float16
              fill %ring, %array, [%j, %0], _ {ONE_BOX}
              %v = acquire %ring
              %next: float32[64,64] = product %p, %v, %out {WGMMA_FROM_REGISTERS}
              release %ring
              yield [%next]
          %done = await_products [%total], []
"""


def test_the_second_product_runs_during_the_next_exp():
    after = f"""{START}
          %runs: bool_ = constant value=True
          %total: float32[64,64] = if %runs
            then:
              %scores0: float32[64,64] = product %q, %q, _ {WGMMA}
              %weights0 = unary %scores0 function=exp
              %p0 = cast %weights0 dtype=float16
              %second: int32 = constant value=64
              %last_j, %last_p, %last_out = for %second, %640, %64, [%0, %p0, %zeros]
                body(%j: int32, %old_j: int32, %old_p: float16[64,64], %out: float32[64,64]):
                  %scores: float32[64,64] = product %q, %q, _ {WGMMA}
                  fill %ring, %array, [%old_j, %0], _ {ONE_BOX}
                  %v = acquire %ring
                  %next: float32[64,64] = product %old_p, %v, %out {WGMMA_FROM_REGISTERS}
                  release %ring
                  %weights = unary %scores function=exp
                  %pinned = pin %weights, %ring
                  %p = cast %pinned dtype=float16
                  yield [%j, %p, %next]
              fill %ring, %array, [%last_j, %0], _ {ONE_BOX}
              %last_v = acquire %ring
              %sum: float32[64,64] = product %last_p, %last_v, %last_out {WGMMA_FROM_REGISTERS}
              release %ring
              yield [%sum]
            otherwise:
              yield [%zeros]
          %done = await_products [%total], []
    """
    assert_rewrites(overlap_products, 128, before=ATTENTION, after=after)


def test_a_product_cannot_be_late_if_the_next_exp_needs_its_sum():
    assert_leaves(overlap_products, ATTENTION.replace("%q, %q, _", "%q, %q, %out"), 128)


def test_with_two_warpgroups_the_exp_runs_during_the_next_first_product():
    shifted = (
        "%shifted = binary %scores, %scores function=add\n              %weights = unary %shifted"
    )
    overlap_products(kernel := parse(ATTENTION.replace("%weights = unary %scores", shifted)), 256)
    (loop,) = kernel.body.find(For)
    order = "take_turn product pass_turn fill acquire unary cast product release binary pin yield"
    assert [op.name for op in loop.body.ops] == order.split()


@pytest.mark.parametrize("padding, is_crowded", [("", True), (" unpadded=(128,96,128)", False)])
def test_padded_columns_leave_registers_for_the_tail(padding, is_crowded):
    shifted = """%scaled = binary %scores, %scores function=mul
              %shifted = binary %scaled, %scaled function=add
              %weights = unary %shifted"""
    text = ATTENTION.replace("%weights = unary %scores", shifted)
    text = text.replace(WGMMA_FROM_REGISTERS, WGMMA_FROM_REGISTERS + padding)
    text = text.replace("[64,64]", "[128,128]")
    kernel = parse(text)
    overlap_products(kernel, 256)
    (loop,) = kernel.body.find(For)
    order = [op.name for op in loop.body.ops]
    assert order.index("unary") < order.index("release")
    assert "take_turn" in order and (order[-2] == "binary") == is_crowded
