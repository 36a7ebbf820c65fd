from support.ir_text import assert_leaves, parse
from tilekit.ir.ops.memory import PrefetchTile
from tilekit.ir.verifier import verify
from tilekit.passes.pipelining.cache_ahead import prefetch_blocks, prefetch_iterations

_START = """
    tile kernel(%x: global_pointer, %n: int32, %stride: int32):
      %1: int32 = constant value=1
      %block = block_id axis=0
      %rows = view %x, [%n, %n], [%n, %1] dtype=float32
      %scattered = view %x, [%n, %n], [%n, %stride] dtype=float32"""


def loop_from(start):
    return f"""{_START}
      for {start}, %n, %stride, []
        body(%i: int32):
          %tile = load %rows, [%i, %1] shape=(1,1024)
    """


def load_of(array, row):
    return f"{_START}\n      %tile = load {array}, [{row}, %1] shape=(1,32768)"


def only_prefetch(run_pass, text):
    kernel = parse(text)
    run_pass(kernel)
    verify(kernel, "the pass")
    (prefetch,) = kernel.body.find(PrefetchTile)
    return prefetch


def test_a_persistent_loop_prefetches_a_later_row():
    prefetch = only_prefetch(prefetch_iterations, loop_from("%block"))
    assert prefetch.origin[0].producer.x.producer.function == "add"


def test_a_loop_of_the_blocks_own_is_left():
    assert_leaves(prefetch_iterations, loop_from("%1"))


def test_a_block_prefetches_for_a_later_one():
    row = only_prefetch(prefetch_blocks, load_of("%rows", "%block")).origin[0].producer
    assert (row.x.producer.name, row.function) == ("block_id", "add") and row.y.producer.value > 1


def test_scattered_tiles_and_those_of_every_block_are_left():
    assert_leaves(prefetch_blocks, load_of("%scattered", "%block"))
    assert_leaves(prefetch_blocks, load_of("%rows", "%1"))
