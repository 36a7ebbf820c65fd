from support.ir_text import assert_leaves, parse
from tilekit.ir.ops.control import For
from tilekit.ir.ops.memory import Load, Store
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.verifier import verify
from tilekit.passes.products.large_tiles import halve_large_tiles


def product(rows, group=1):
    """With `group` 0, the result may overwrite the operands."""
    return f"""
        tile kernel(%x: global_pointer alias_group=0, %y: global_pointer alias_group={group}):
          %0: int32 = constant value=0
          %1: int32 = constant value=1
          %n: int32 = constant value=512
          %source = view %x, [%n, %n], [%n, %1] dtype=float16
          %target = view %y, [%n, %n], [%n, %1] dtype=float32
          %a = load %source, [%0, %0] shape=({rows},16)
          %b = load %source, [%0, %0] shape=(16,256)
          %zeros: float32[{rows},256] = constant value=0.0
          %c = mma %a, %b, %zeros
          store %target, [%0, %0], %c
    """


def test_a_tile_that_fills_the_registers_becomes_a_loop_over_halves():
    halve_large_tiles(kernel := parse(product(256)))
    verify(kernel, "the pass")
    (loop,) = kernel.body.find(For)
    (half,), (mma,), (store,) = map(loop.body.find, (Load, Mma, Store))
    assert half.shape == (128, 16) and mma.result.shape == (128, 256)
    assert store.tile is mma.result and store.origin == half.origin
    assert store.origin[0].producer in loop.body.ops


def test_a_tile_that_fits_stays_whole():
    assert not assert_leaves(halve_large_tiles, product(128)).remarks


def test_no_half_is_written_where_the_other_may_read():
    (remark,) = assert_leaves(halve_large_tiles, product(256, group=0)).remarks
    assert "order of the kernel's memory accesses" in remark.obstacle
