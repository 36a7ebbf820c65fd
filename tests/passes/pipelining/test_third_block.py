import pytest

from support.ir_text import assert_leaves, assert_rewrites
from support.loop_text import ARRAY, WGMMA, WGMMA_FROM_REGISTERS
from support.product_text import ONE_BOX
from tilekit.passes.pipelining.third_block import admit_third_block

SHARED_LIMIT = 227 * 1024
KEYS = WGMMA.replace("b_type=float16[64,64]", "b_type=float16[64,128]")
VALUES = WGMMA_FROM_REGISTERS.replace("a_type=float16[64,64]", "a_type=float16[64,128]")
VALUES = VALUES.replace("b_type=float16[64,64]", "b_type=float16[128,64]")


def attention(attributes="", function="exp", extra=""):
    return f"""
        tile kernel(%x: global_pointer, %q: shared_pointer, %memory: shared_pointer) {attributes}:
          {ARRAY}
          %keys = ring %memory, %memory slot_bytes=16384 stages=2
          %values = ring %memory, %memory slot_bytes=16384 stages=2
          %total = for %0, %640, %64, [%zeros]
            body(%j: int32, %out: float32[64,64]):
              fill %keys, %array, [%j, %0], _ {ONE_BOX}
              %k = acquire %keys
              %scores: float32[64,128] = product %q, %k, _ {KEYS}
              %weights = unary %scores function={function}
              %p = cast %weights dtype=float16
              {extra}
              fill %values, %array, [%j, %0], _ {ONE_BOX}
              %v = acquire %values
              %next: float32[64,64] = product %p, %v, %out {VALUES}
              yield [%next]
    """.replace(") :", "):")


def test_narrow_attention_gets_a_third_block():
    before, after = attention(), attention("resident_blocks=3")
    assert_rewrites(admit_third_block, 128, SHARED_LIMIT, before=before, after=after)


@pytest.mark.parametrize(
    "text, consumers, shared_limit",
    [
        (attention(function="neg"), 128, SHARED_LIMIT),
        (attention(extra="%bias = load %array, [%j, %0] shape=(64,128)"), 128, SHARED_LIMIT),
        (attention(), 256, SHARED_LIMIT),
        (attention(), 128, 160 * 1024),
    ],
    ids=["little vector work", "a bias", "two warpgroups", "little shared memory"],
)
def test_other_loops_get_none(text, consumers, shared_limit):
    assert_leaves(admit_third_block, text, consumers, shared_limit)
