"""Compare a function of `tilekit.ops`, and its gradients, with plain torch in float64."""

import pytest

from support.devices import runs_on_gpu

torch = pytest.importorskip("torch")
DEVICE = "cuda" if runs_on_gpu() else "cpu"
TOLERANCES = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def normal(*shape, dtype=torch.bfloat16):
    generator = torch.Generator().manual_seed(hash(shape) % 1000 + normal.calls)
    normal.calls += 1
    return torch.randn(shape, generator=generator).to(DEVICE, dtype)


normal.calls = 0


def integers(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def assert_near(found, expected, tolerance):
    """Within a share of the largest value, since sums cancel."""
    scale = expected.abs().max().item() if expected.numel() else 0
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=tolerance * scale)


def assert_follows(function, reference, *tensors):
    """Both functions take `tensors`, and give a tensor or a tuple of them."""
    ours = [x.detach().requires_grad_() for x in tensors]
    theirs = [x.detach().double().requires_grad_() for x in tensors]
    found, expected = (
        result if isinstance(result, tuple) else (result,)
        for result in (function(*ours), reference(*theirs))
    )
    upstream = [normal(*x.shape, dtype=x.dtype) for x in found]
    found += torch.autograd.grad(found, ours, upstream)
    expected += torch.autograd.grad(expected, theirs, [x.double() for x in upstream])
    for one, other in zip(found, expected, strict=True):
        assert_near(one, other, TOLERANCES[tensors[0].dtype])


def attention(q, k, v, causal=False, window=None, factors=1):
    k, v = (x.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    behind = torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])
    visible = (behind.abs() < (window or 2**40)) & ((behind >= 0) | (not causal))
    scores = (q @ k.mT / q.shape[-1] ** 0.5).exp() * visible.to(q.device)
    return scores / scores.sum(-1, keepdim=True).clamp(min=1e-100) * factors @ v
