import pytest

import tilekit as tk
from support.torch_references import assert_follows, assert_near, integers, normal, torch
from tilekit import ops

functional = torch.nn.functional


def test_rms_norm_of_a_sum():
    def reference(x, residual, weight):
        return functional.rms_norm(x + residual, weight.shape, weight, 1e-6), x + residual

    tensors = normal(3, 5, 200), normal(3, 5, 200), normal(200, dtype=torch.float32)
    assert_follows(lambda x, r, w: ops.rms_norm(x, w, residual=r), reference, *tensors)


def test_layer_norm_with_no_epsilon():
    x, weight, bias = (normal(*shape, dtype=torch.float32) for shape in [(70, 37), (70,), (70,)])
    assert_follows(
        lambda *arrays: ops.layer_norm(*arrays, eps=0.0),
        lambda x, *rest: functional.layer_norm(x, (70,), *rest, eps=0),
        *(x.T + 3, weight, bias),
    )


def test_swiglu_of_two_arrays_or_of_halves():
    def reference(gate, up):
        return functional.silu(gate) * up

    assert_follows(ops.swiglu, reference, normal(9, 304) * 30, normal(9, 304))
    assert_follows(ops.swiglu, lambda x: reference(*x.chunk(2, -1)), normal(3, 3, 608))


@pytest.mark.parametrize("interleaved, angles", [(False, (1, 35, 12)), (True, (2, 35, 12))])
def test_rotary(interleaved, angles):
    angles = normal(*angles, dtype=torch.float32)
    axis, shape = (-1, (12, 2)) if interleaved else (-2, (2, 12))

    def reference(x):
        turned = torch.complex(*x.unflatten(3, shape).unbind(axis)) * (1j * angles).exp().unsqueeze(
            -3
        )
        return torch.stack([turned.real, turned.imag], axis).flatten(3)

    tables, x = (angles.cos(), angles.sin()), normal(2, 35, 3, 24).transpose(1, 2)
    assert_follows(lambda x: ops.rotary(x, *tables, interleaved=interleaved), reference, x)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(reduction):
    logits = normal(4, 2500, dtype=torch.float32) * 5
    logits[0, :1100] = -torch.inf
    options = {"targets": integers([2499, -100, 0, 7], torch.int64), "reduction": reduction}
    assert_follows(
        lambda x: ops.cross_entropy(x, **options),
        lambda x: functional.cross_entropy(x, options["targets"], reduction=reduction),
        logits,
    )


def test_cross_entropy_of_a_linear_layer():
    x, weight, targets = normal(6, 32), normal(1100, 32) / 4, integers([5, 1099, 3, 3, 0, 9])
    options = {"ignore_index": 3, "reduction": "none"}

    def ours(x, weight):
        return ops.linear_cross_entropy(x, weight.T, targets, **options)

    def reference(x, weight):
        return functional.cross_entropy(x @ weight.T, targets.long(), **options)

    assert_follows(ours, reference, x, weight)
    assert_near(ours(x, weight), reference(x.double(), weight.double()), 1e-2)


def test_cross_entropy_of_huge_logits():
    logits = normal(3, 2500, dtype=torch.float32)
    logits[0], logits[1] = 1e9, torch.finfo(torch.float32).min
    targets = integers([0, 1, 2], torch.int64)
    assert_follows(
        lambda x: ops.cross_entropy(x, targets),
        lambda x: functional.cross_entropy(x, targets),
        logits,
    )


def test_a_batch_with_every_target_ignored_has_no_gradient():
    x, weight = normal(6, 32).requires_grad_(), normal(1100, 32).requires_grad_()
    ops.linear_cross_entropy(x, weight.T, integers([3] * 6), ignore_index=3).backward()
    assert not x.grad.any() and not weight.grad.any()


def test_derivatives_that_are_missing_are_errors():
    x, up = normal(9, 304).requires_grad_(), normal(9, 304)
    (slope,) = torch.autograd.grad(ops.swiglu(x, up).sum(), x, create_graph=True)
    assert torch.equal(slope, torch.autograd.grad(ops.swiglu(x, up).sum(), x)[0])
    with pytest.raises(tk.TileError, match="no second derivatives"):
        torch.autograd.grad(slope.sum() + x.sum(), x)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        ops.swiglu(forward.make_dual(up, up), up)


def test_angles_may_require_a_gradient_that_is_not_recorded():
    x, ones = normal(1, 1, 3, 4), (normal(3, 2) * 0 + 1).requires_grad_()
    with torch.no_grad():
        assert torch.equal(ops.rotary(x, ones, ones * 0), x)


def test_tensors_do_not_mix_with_other_arrays():
    x = normal(2, 4, dtype=torch.float32)
    with pytest.raises(tk.TileError, match="all of the arrays must be torch tensors"):
        ops.swiglu(x, x.cpu().numpy())


def test_one_tensor_may_be_two_arguments_in_a_graph():
    def normalized(x, weight):
        return ops.layer_norm(x, weight, weight)

    x, weight = (normal(*shape, dtype=torch.float32) for shape in [(37, 70), (70,)])
    assert_follows(
        torch.compile(normalized, fullgraph=True, backend="aot_eager"),
        lambda x, weight: functional.layer_norm(x, (70,), weight, weight),
        *(x, weight),
    )
