import pytest

from support.ir_text import assert_leaves, assert_rewrites, parse
from support.product_text import BY_WGMMA
from tilekit.passes.warps.turns import alternate_warpgroups


def consumers_loop(consumers, body):
    return f"""
        tile kernel(%start: int32, %stop: int32, %step: int32, %a: shared_pointer):
          roles [] consumers={consumers}
            producer:
              yield []
            consumer:
              for %start, %stop, %step, []
                body(%i: int32):
                  {body}
    """


AWAITED_AT_ONCE = f"""
                  %started: float32[64,16] = product %a, %a, _ {BY_WGMMA}
                  %sums = await_products [%started], []
"""


def test_two_warpgroups_take_turns_to_start_a_product():
    in_turn = f"""
                  take_turn
                  %started: float32[64,16] = product %a, %a, _ {BY_WGMMA}
                  pass_turn
                  %sums = await_products [%started], []
    """
    before, after = consumers_loop(256, AWAITED_AT_ONCE), consumers_loop(256, in_turn)
    assert_rewrites(alternate_warpgroups, before=before, after=after)


@pytest.mark.parametrize("consumers, first", [(128, ""), (256, "barrier")])
def test_no_turns_are_taken_alone_or_beside_a_barrier(consumers, first):
    assert_leaves(alternate_warpgroups, consumers_loop(consumers, first + AWAITED_AT_ONCE))


@pytest.mark.parametrize("is_persistent, started", [(False, 1), (True, 2)])
def test_a_persistent_block_starts_both_later_products_in_its_turn(is_persistent, started):
    later = f"""
                  %second: float32[64,16] = product %a, %a, _ {BY_WGMMA}
                  %third: float32[64,16] = product %a, %a, _ {BY_WGMMA}
    """
    kernel = parse(consumers_loop(256, AWAITED_AT_ONCE + later))
    kernel.persistent = is_persistent
    alternate_warpgroups(kernel)
    order = [op.name for op in kernel.body.walk()]
    assert order[order.index("take_turn") + 1 : order.index("pass_turn")] == ["product"] * started
