"""What the example kernels compile to. A change that loses a fast path fails here, with no GPU."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import cumsum
import matmul_variants
import rms_norm
import softmax
import thread_reduction
import tilekit as tk
import transpose
import vector_add
from tilekit.ops.flash_kernels import attend
from tilekit.ops.norms import normalize
from tilekit.ops.products import multiply


def zeros(*shape, dtype=bfloat16, order="C"):
    return np.zeros(shape, dtype, order=order)


def several(count, *shape, **options):
    return [zeros(*shape, **options) for _ in range(count)]


def assert_assembles_cleanly(compiled):
    pytest.importorskip("cuda.pathfinder")
    log = compiled.assembler_log
    assert "0 bytes spill stores, 0 bytes spill loads" in log
    assert "Performance Loss" not in log


MEMORY_BOUND = {
    "add": (vector_add.add, *several(3, 4096, dtype=np.float32), 1024),
    "softmax": (softmax.softmax, *several(2, 8, 4096), 4096),
    "layer_norm": (
        normalize,
        *(zeros(8, 4096), None, *several(2, 4096), zeros(8, 4096), None),
        *(1e-5, True, 1, 4096),
    ),
    "ragged softmax": (softmax.softmax, *several(2, 8, 5000), 8192),
    "cumsum": (cumsum.cumsum, *several(2, 8, 4096, dtype=np.float32), 4096),
    "transpose": (transpose.transpose, *several(2, 256, 256, dtype=np.float32), 64, 64),
    "wide transpose": (transpose.transpose, *several(2, 256, 256), 32, 128),
}


@pytest.mark.parametrize("name", MEMORY_BOUND)
def test_every_global_access_moves_16_bytes(name):
    kernel, *arguments = MEMORY_BOUND[name]
    compiled = kernel.compile(*arguments, arch="sm_90")
    assert set(re.findall(r"\b(?:ld|st)\.global\.(\S+)", compiled.ptx)) == {"v4.b32"}
    assert_assembles_cleanly(compiled)


def test_a_row_reduction_needs_one_barrier():
    kernel, *arguments = MEMORY_BOUND["softmax"]
    assert kernel.compile(*arguments, arch="sm_90").lowered_ir.count("barrier") == 2


@pytest.mark.parametrize("name, prefetches", [("softmax", True), ("add", False)])
def test_a_block_that_stops_to_reduce_fetches_for_a_later_one(name, prefetches):
    kernel, *arguments = MEMORY_BOUND[name]
    assert ("prefetch" in kernel.compile(*arguments, arch="sm_90").ptx) == prefetches


def test_a_misaligned_view_is_not_read_in_vectors():
    x, y, out = several(3, 4097, dtype=np.float32)
    assert "v4" not in vector_add.add.compile(x[1:], y[1:], out[1:], 1024, arch="sm_90").ptx


def matrices(a="C", b="C", dtype=bfloat16):
    return (
        zeros(512, 512, dtype=dtype, order=a),
        zeros(512, 512, dtype=dtype, order=b),
        zeros(512, 512),
    )


def heads(size, causal):
    return (attend, *several(4, 1, 4, 512, size), 0.1, causal, size, 128, 128)


ON_WGMMA = {
    **{a + b: (multiply, *matrices(a, b), 128, 256, 64) for a in "CF" for b in "CF"},
    "tfloat32": (multiply, *matrices("C", "F", np.float32), 128, 256, 32, True),
    "float8": (multiply, *matrices("C", "F", float8_e4m3fn), 128, 128, 128),
    "float8 in parts": (multiply, *matrices("C", "F", float8_e4m3fn), 128, 256, 128),
    "in halves": (multiply, *matrices(), 256, 256, 64),
    "fused": (
        matmul_variants.linear_relu,
        *several(2, 512, 512),
        zeros(512),
        zeros(512, 512),
        128,
        256,
        64,
    ),
    "persistent": (matmul_variants.persistent_matmul, *matrices(), 128, 256, 64),
    "batched": (matmul_variants.batched_matmul, *several(3, 2, 512, 512), 128, 256, 64),
    "grouped": (
        matmul_variants.grouped_matmul,
        *(several(2, 512, 512) for _ in "abc"),
        128,
        256,
        64,
    ),
    "attention": heads(128, False),
    "causal attention": heads(128, True),
    "narrow attention": heads(64, False),
}


@pytest.mark.parametrize("name", ON_WGMMA)
def test_hopper_gets_tma_and_wgmma(name):
    kernel, *arguments = ON_WGMMA[name]
    compiled = kernel.compile(*arguments, arch="sm_90")
    for instruction in ("wgmma.mma_async", "cp.async.bulk.tensor", "setmaxnreg"):
        assert instruction in compiled.ptx
    assert "wgmma.wait_group.sync.aligned 1" in compiled.ptx or "float8" in name
    assert not any("not pipelined" in r or "through registers" in r for r in compiled.remarks)
    assert_assembles_cleanly(compiled)


@pytest.mark.parametrize("tile", [(64, 16, 32), (64, 32, 16)])
def test_four_small_blocks_share_a_multiprocessor(tile):
    shared_bytes = multiply.compile(*matrices(), *tile, arch="sm_90").shared_bytes
    assert 228 * 1024 // (shared_bytes + 1024) == 4  # The system takes 1 KiB for each block.


def test_three_blocks_of_narrow_attention_share_a_multiprocessor():
    compiled = attend.compile(*several(4, 1, 4, 512, 64), 0.1, False, 64, 64, 128, arch="sm_90")
    assert 228 * 1024 // (compiled.shared_bytes + 1024) == 3 and ".minnctapersm 3" in compiled.ptx
    assert_assembles_cleanly(compiled)


@pytest.mark.parametrize("blocks, tile", [(3, (64, 128, 64)), (5, (64, 64, 64))])
def test_occupancy_is_honoured(blocks, tile):
    compiled = multiply.replace_hints(occupancy=blocks).compile(*matrices(), *tile, arch="sm_90")
    assert 228 * 1024 // (compiled.shared_bytes + 1024) == blocks
    assert f".minnctapersm {blocks}" in compiled.ptx and "wgmma.mma_async" in compiled.ptx
    assert_assembles_cleanly(compiled)


@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
def test_other_gpus_get_cp_async_and_ldmatrix(target):
    compiled = multiply.compile(*matrices(), 128, 128, 64, arch=target)
    for instruction in ("cp.async.cg", "ldmatrix", "mma.sync.aligned.m16n8k16"):
        assert instruction in compiled.ptx
    assert_assembles_cleanly(compiled)


def test_a_streaming_loop_loads_ahead_only_with_registers_to_spare():
    x, weight, out = zeros(2, 50000), zeros(50000), zeros(2, 50000)
    for columns, loads_ahead in [(8192, True), (32768, False)]:
        compiled = rms_norm.rms_norm_long.compile(x, weight, out, 1e-5, 1, columns, arch="sm_90")
        assert any("one iteration ahead" in remark for remark in compiled.remarks) == loads_ahead


@pytest.mark.parametrize(
    "kernel, arguments",
    [
        (rms_norm.rms_norm_long, (zeros(2, 50000), zeros(50000), zeros(2, 50000), 1e-5, 1, 32768)),
        (thread_reduction.reduce_sum, (zeros(1 << 20, dtype="f4"), zeros(1, dtype="f4"))),
    ],
    ids=["tiles", "threads"],
)
def test_a_reduction_loop_has_four_loads_in_flight(kernel, arguments):
    steps = re.findall(r"\b(LDG|FADD|FFMA)\b", kernel.compile(*arguments, arch="sm_90").sass)
    assert steps[:4] == ["LDG"] * 4


@pytest.mark.parametrize("columns, tile, threads", [(781, 1024, 32), (16384, 16384, 256)])
def test_narrow_or_lone_reductions_take_fewer_warps(columns, tile, threads):
    assert softmax.softmax.compile(*several(2, 8, columns), tile, arch="sm_90").threads == threads


@tk.kernel
def recurrence(keys, gates, out):
    state = tk.zeros((128, 8), tk.float32)
    for t in range(keys.shape[0]):
        key = tk.load(keys, (t, 0), (1, 128)).reshape((128, 1))
        state = state * tk.load(gates, (t,), ()) + key * (
            1 - tk.sum(state * key, axis=0, keepdims=True)
        )
        tk.store(out, (t, 0), tk.sum(state, axis=0, keepdims=True))


def test_a_recurrence_waits_for_neither_memory_nor_other_warps():
    arguments = zeros(64, 128), zeros(64), zeros(64, 8, dtype=np.float32)
    compiled = recurrence.compile(*arguments, arch="sm_90")
    assert compiled.threads == 128 and compiled.shared_bytes == 0
    for words in ("iterations at a time", "one iteration ahead"):
        assert sum(words in remark for remark in compiled.remarks) == 2
