from support.ir_text import assert_leaves, assert_rewrites
from support.product_text import BY_MMA_SYNC, BY_WGMMA
from tilekit.arch import Arch
from tilekit.passes.products.choose import choose_units, stage_early
from tilekit.units import FMA, MMA_SYNC, WGMMA

HOPPER, UNITS = Arch(90), (WGMMA, MMA_SYNC, FMA)


def test_64_rows_go_to_wgmma_through_fenced_writes():
    assert_rewrites(
        choose_units,
        *(HOPPER, 128, UNITS),
        before="""
            tile kernel(%a: float16[64,16], %b: float16[16,16], %c: float32[64,16]):
              %d = mma %a, %b, %c
        """,
        after=f"""
            tile kernel(%a: float16[64,16], %b: float16[16,16], %c: float32[64,16]):
              %left = allocate size=2048 alignment=1024
              write_shared %left, %a placement=(2,4,8,16,32,64,144,256,512,1024) fenced=True
              %right = allocate size=512 alignment=1024
              write_shared %right, %b placement=(2,4,8,16,32,64,144,256) fenced=True
              %d: float32[64,16] = product %left, %right, %c {BY_WGMMA}
        """,
    )


def test_16_rows_go_to_the_next_unit():
    kernel = assert_rewrites(
        choose_units,
        *(HOPPER, 32, UNITS),
        before="""
            tile kernel(%a: float16[16,16], %b: float16[16,16], %c: float32[16,16]):
              %d = mma %a, %b, %c
        """,
        after=f"""
            tile kernel(%a: float16[16,16], %b: float16[16,16], %c: float32[16,16]):
              %left = allocate size=512 alignment=1024
              write_shared %left, %a placement=(2,4,8,16,32,64,144,256)
              %right = allocate size=512 alignment=1024
              write_shared %right, %b placement=(2,4,8,16,32,64,144,256)
              %d: float32[16,16] = product %left, %right, %c {BY_MMA_SYNC}
        """,
    )
    assert [remark.message for remark in kernel.remarks] == [
        "mma runs on tensor cores, by mma.sync"
    ]


def test_an_elementwise_product_needs_no_unit():
    text = """
        tile kernel(%a: float16[16,16]):
          %square = binary %a, %a function=mul
    """
    assert_leaves(choose_units, text, HOPPER, 32, UNITS)


def test_an_invariant_operand_is_staged_before_the_loop():
    assert_rewrites(
        stage_early,
        before="""
            tile kernel(%a: float16[8], %start: int32, %stop: int32, %step: int32):
              for %start, %stop, %step, []
                body(%i: int32):
                  %buffer = allocate size=16
                  write_shared %buffer, %a placement=(2,4,8)
        """,
        after="""
            tile kernel(%a: float16[8], %start: int32, %stop: int32, %step: int32):
              %buffer = allocate size=16
              write_shared %buffer, %a placement=(2,4,8)
              for %start, %stop, %step, []
                body(%i: int32):
                  yield []
        """,
    )


def test_an_operand_that_the_loop_carries_is_staged_in_it():
    text = """
        tile kernel(%first: float16[8], %start: int32, %stop: int32, %step: int32):
          %last = for %start, %stop, %step, [%first]
            body(%i: int32, %a: float16[8]):
              %buffer = allocate size=16
              write_shared %buffer, %a placement=(2,4,8)
              %next = binary %a, %a function=add
              yield [%next]
    """
    assert_leaves(stage_early, text)
