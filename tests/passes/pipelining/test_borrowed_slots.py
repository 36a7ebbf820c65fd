import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from support.matrices import exact, integers
from tilekit import triton
from tilekit.triton import language as tl
from tilekit.triton.backends.compiler import GPUTarget
from tilekit.triton.compiler import ASTSource

ZERO = tk.PaddingMode.ZERO
TILE = 128, 128


def product(a, b, total):
    for k in range(tk.cdiv(a.shape[1], 64)):
        x = tk.load(a, (tk.bid(0), k), (128, 64), padding_mode=ZERO)
        total = tk.mma(x, tk.load(b, (k, 0), (64, 128), padding_mode=ZERO), total)
    return total


def zeros():
    return tk.zeros(TILE, tk.float32)


def own(x):
    return tk.load(x, (tk.bid(0), 0), TILE, padding_mode=ZERO)


def after(a, b, extra, out):
    tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + own(extra))


def before(a, b, extra, out):
    early = own(extra).astype(tk.float32)
    tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + early)


def as_the_first_sum(a, b, extra, out):
    tk.store(out, (tk.bid(0), 0), product(a, b, own(extra).astype(tk.float32)))


def in_a_branch(a, b, extra, out):
    total = product(a, b, zeros())
    if extra.shape[0] > 5:
        total += own(extra)
    tk.store(out, (tk.bid(0), 0), total)


def run(function, dtype, in_place=False):
    """Check `out == a @ b + extra` with ragged edges, and give the lowered IR."""
    a, b = integers((600, 128), np.float16), integers((128, 112), np.float16, seed=1)
    extra = integers((600, 112), dtype, seed=2)
    out, expected = extra if in_place else np.zeros((600, 112), np.float32), exact(a, b) + extra
    (kernel := tk.kernel(function))[5](a, b, extra, out)
    assert_array_equal(out, expected)
    return kernel.compile(a, b, extra, out, arch="sm_90").lowered_ir


@pytest.mark.parametrize("function", [after, before, as_the_first_sum, in_a_branch])
def test_a_residual_comes_through_the_operands_ring(function):
    text = run(function, np.float16)
    assert "read_slots" in text and "= load" not in text and text.count("= ring") == 2


def test_a_sum_in_place_is_loaded_and_stored_by_tma():
    text = run(after, np.float32, in_place=True)
    assert text.count(" fill ") == 2 + 4 and "store_boxes" in text


def test_a_tile_that_the_block_has_written_is_not_loaded_early():
    def rereading(a, b, extra, out):
        tk.store(out, (tk.bid(0), 0), own(extra) * 2)
        tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + own(out) / 2)

    assert "float32[128,128]" in next(
        x for x in run(rereading, np.float32).split("\n") if "= load" in x
    )


def test_a_load_is_not_put_off_past_a_store_to_its_array():
    def overwriting(a, b, extra, out):
        old = own(extra)
        tk.store(out, (tk.bid(0), 0), zeros())
        tk.store(out, (tk.bid(0), 0), product(a, b, zeros()) + old)

    text = run(overwriting, np.float32, in_place=True)
    assert text.index("read_slots") < text.index(" store ")


def test_a_residual_that_the_launcher_cannot_describe_is_loaded_as_usual():
    @tk.kernel
    def listed(a, b, extras, out):
        after(a, b, extras[tk.bid(0) % 2], out)

    a, b = integers((128, 128), np.float16), integers((128, 128), np.float16, seed=1)
    extras = [integers(TILE, np.float32, seed=seed) for seed in (2, 3)]
    listed[1](a, b, extras, out := np.zeros(TILE, np.float32))
    assert_array_equal(out, exact(a, b) + extras[0])


@pytest.mark.parametrize("order", [tk.MemoryOrder.RELAXED, tk.MemoryOrder.ACQUIRE])
def test_a_sum_in_place_is_not_loaded_before_the_wait_for_its_turn(order):
    @tk.kernel
    def in_turn(a, b, turn, out):
        total = product(a, b, zeros())
        while tk.atomic_add(turn, 0, 0, memory_order=order) != tk.bid(1):
            pass
        tk.store(out, (tk.bid(0), 0), total + own(out))
        tk.atomic_add(turn, 0, 1, memory_order=order)

    a, turn, out = np.ones(TILE, np.float16), np.zeros(1, np.int32), np.zeros(TILE, np.float32)
    assert "read_slots" not in in_turn.compile(a, a, turn, out, arch="sm_90").lowered_ir


def test_a_sum_in_place_is_not_loaded_before_a_wait_in_ptx():
    @triton.jit
    def in_turn(a, turn, out):
        square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        total = tl.zeros((64, 64), tl.float32)
        for k in range(tl.num_programs(0)):
            total = tl.dot(tl.load(a + k * 4096 + square), tl.load(a + k * 4096 + square), total)
        waiting = "ld.global.acquire.gpu.b32 $0, [$1];"
        while tl.inline_asm_elementwise(waiting, "=r,l", [turn], tl.int32, False, 1) == 0:
            pass
        tl.store(out + square, total + tl.load(out + square))

    aligned = {(position,): [["tt.divisibility", 16]] for position in range(3)}
    source = ASTSource(in_turn, {"a": "*fp16", "turn": "*i32", "out": "*fp32"}, {}, aligned)
    text = triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ttgir"]
    assert " fill " in text and "read_slots" not in text
