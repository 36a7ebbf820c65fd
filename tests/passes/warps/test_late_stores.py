import pytest

from support.ir_text import assert_leaves, parse
from support.product_text import BY_WGMMA, WGMMA_RESULT
from tilekit.ir.ops.control import For
from tilekit.ir.ops.rings import StoreBoxes
from tilekit.ir.verifier import verify
from tilekit.passes.warps.late_stores import store_late

BOXES = (
    "placement=(4,8,16,32,64,144,288,512,0,0) boxes=Boxes(tensor_map=0, axes=(1,0), bits=(256,512),"
    " format=BoxFormat(dtype=float32, box=(16,16), swizzle_bytes=64))"
)


def tiles(consumers=256, attributes=""):
    return f"""
        tile kernel(%p: global_pointer, %a: shared_pointer, %n: int32):
          roles [] consumers={consumers}
            producer:
              yield []
            consumer:
              %out = view %p, [%n, %n], [%n, %n] dtype=float32
              %zeros: {WGMMA_RESULT} = constant value=0.0
              for %n, %n, %n, []
                body(%i: int32):
                  %running: {WGMMA_RESULT} = for %n, %n, %n, [%zeros]
                    body(%k: int32, %sum: {WGMMA_RESULT}):
                      %next: {WGMMA_RESULT} = product %a, %a, %sum {BY_WGMMA} chained=True
                      await_products [], [] pending=1
                      yield [%next]
                  %tile: {WGMMA_RESULT} = await_products [%running], []
                  store_boxes %a, %out, [%i, %i], %tile, _ {BOXES} {attributes}
    """


def test_a_tile_is_carried_into_the_next_tiles_steps():
    store_late(kernel := parse(tiles()))
    verify(kernel, "the pass")
    outer, steps, *_ = kernel.body.find(For)
    during, after_steps, at_the_end = kernel.body.find(StoreBoxes)
    assert during in steps.body.ops and during.number is steps.carried[-1]
    assert during.tile is after_steps.tile is outer.carried[1]
    assert at_the_end.tile is outer.results[1]


@pytest.mark.parametrize("change", [{"consumers": 128}, {"attributes": "may_overlap=True"}])
def test_a_lone_warpgroup_and_a_store_that_waits_for_others_stay(change):
    assert_leaves(store_late, tiles(**change))
