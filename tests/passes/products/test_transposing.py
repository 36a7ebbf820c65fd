from support.ir_text import assert_leaves, assert_rewrites
from tilekit.passes.products.transposing import transpose_products

LOOP = """
    tile kernel(%p: global_pointer, %n: int32, %a: float16[16,16], %c: float32[16,64]):
      %one: int32 = constant value=1
      %weights = view %p, [%n, %n], [%n, %one] dtype={dtype}
      %out = view %p, [%n, %n], [%n, %one] dtype=float32
      for %one, %n, %one, []
        body(%i: int32):
          %loaded = load %weights, [%i, %i] shape=(16,64)
"""


def test_a_right_operand_that_is_cast_becomes_the_left_one():
    loop = LOOP.format(dtype="int8")
    assert_rewrites(
        transpose_products,
        before=f"""{loop}
          %b = cast %loaded dtype=float16
          %d = mma %a, %b, %c
          store %out, [%i, %i], %d
        """,
        after=f"""{loop}
          %b = cast %loaded dtype=float16
          %at = permute %a axes=(1,0)
          %bt = permute %b axes=(1,0)
          %ct = permute %c axes=(1,0)
          %dt = mma %bt, %at, %ct
          %d = permute %dt axes=(1,0)
          store %out, [%i, %i], %d
        """,
    )


def test_a_right_operand_that_is_used_as_loaded_stays():
    text = f"""{LOOP.format(dtype="float16")}
          %d = mma %a, %loaded, %c
          store %out, [%i, %i], %d
    """
    assert_leaves(transpose_products, text)
