import itertools

import pytest

import tilekit as tk
from support.torch_references import assert_follows, assert_near, integers, normal, torch
from tilekit import ops


def test_a_linear_layer_with_a_sum_long_enough_to_split():
    x, weight = normal(2, 20, 2100), normal(24, 2100)
    assert_follows(lambda x, w: ops.matmul(x, w.T), torch.nn.functional.linear, x, weight)


def test_a_long_sum_with_few_wide_tiles():
    a, b = normal(70, 1100), normal(1100, 136)
    assert_near(ops.matmul(a, b), a.double() @ b.double(), 1e-2)


def test_float32_keeps_its_digits():
    a, b = normal(70, 50, dtype=torch.float32), normal(50, 9, dtype=torch.float32)
    assert_near(ops.matmul(a, b), a.double() @ b.double(), 1e-6)


def test_groups_of_any_size():
    starts = [0, 70, 70, 75, 200]

    def one_by_one(a, b):
        parts = [a[start:stop] @ w for w, (start, stop) in zip(b, itertools.pairwise(starts))]
        return torch.cat([*parts, a.new_zeros(8, 40)])

    a, b = normal(208, 72), normal(4, 72, 40)
    assert_follows(lambda a, b: ops.grouped_matmul(a, b, integers(starts)), one_by_one, a, b)


def spread(scales, rows, columns, like):
    whole = scales.double().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    return whole[: like.shape[0], : like.shape[1]]


def test_float8_with_block_scales():
    x, w = normal(40, 272), normal(272, 144)
    x[3], x[:, :128] = 0, x[:, :128] * 100
    (a, a_scales), (b, b_scales) = ops.quantize_float8(x), ops.quantize_float8(w, weights=True)
    left, right = (
        a.double() * spread(a_scales, 1, 128, a),
        b.double() * spread(b_scales, 128, 128, b),
    )
    torch.testing.assert_close(left[:, 128:], x[:, 128:].double(), rtol=1 / 16, atol=1e-3)
    torch.testing.assert_close(right, w.double(), rtol=1 / 16, atol=1e-3)
    found = ops.block_scaled_matmul(a, a_scales, b, b_scales, dtype="float32")
    assert_near(found, left @ right, 1e-3)


def test_four_bit_weights():
    x, w = normal(5, 200).requires_grad_(), normal(200, 75)
    largest = ops.quantize_int4(torch.full_like(w, 65504, dtype=torch.float16))[1]
    assert (7 * largest).isfinite().all()
    packed, scales = ops.quantize_int4(w)
    steps = torch.stack([packed & 15, packed >> 4], 2).flatten(1)[:, :75].double() - 8
    scale = spread(scales, 128, 1, w)
    assert ((steps * scale - w).abs() <= scale / 2).all()
    found = ops.int4_matmul(x, packed, scales)
    assert_near(found, x.double() @ (steps * scale), 1e-2)
    with pytest.raises(tk.TileError, match="has no gradient"):
        found.sum().backward()


def test_autocast_converts_the_operands():
    x, weight = normal(2, 20, 2100), normal(24, 2100, dtype=torch.float32).requires_grad_()
    with torch.autocast(x.device.type, torch.bfloat16):
        found = ops.matmul(x, weight.T)
    assert torch.equal(found, ops.matmul(x, weight.bfloat16().T))
    found.sum().backward()
    assert_near(weight.grad, x.double().sum((0, 1)).expand(24, -1), 1e-2)


def test_a_nan_among_the_weights_is_not_lost():
    w = normal(200, 75)
    w[130, 4] = torch.nan
    assert ops.quantize_int4(w)[1].isnan().nonzero().tolist() == [[1, 4]]
