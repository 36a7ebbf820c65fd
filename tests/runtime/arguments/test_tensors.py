import numpy as np
import pytest

import tilekit as tk
from support.devices import runs_on_gpu
from support.launching import scale

torch = pytest.importorskip("torch")

DEVICE = "cuda" if runs_on_gpu() else "cpu"
scale = tk.kernel(scale)


def ones(length=16):
    return torch.ones(length, device=DEVICE)


@pytest.mark.parametrize("size", [0, 127])
@pytest.mark.parametrize("wrap", [lambda x: x, tk.simt.as_cuda_array])
def test_a_view_needs_all_of_its_storage(size, wrap):
    whole = ones(32)
    part = wrap(whole[16:])
    whole.untyped_storage().resize_(size)
    with pytest.raises(tk.TileError, match="'out'"):
        scale[1](ones(), part, 2.0)
    whole.untyped_storage().resize_(128)
    scale[1](ones(), part, 2.0)
    assert whole[16:].tolist() == [2] * 16


def test_tensors_that_stand_for_others_are_refused():
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(32)[16:]
    for tensor in (fake, torch._efficientzerotensor(32)[16:]):
        with pytest.raises(tk.TileError, match="'x'.*no memory"):
            scale[1](tensor, ones(), 2.0)
    with pytest.raises(tk.TileError, match="'x'.*no memory"):
        torch.vmap(lambda row: scale[1](row, ones(), 2.0))(torch.ones(2, 16))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: tk.simt.as_cuda_array(x)[1:]])
def test_autograd_learns_of_writes_and_only_of_them(wrap):
    weight, x, out = ones().requires_grad_(), ones(), ones()
    with_x, with_out = (weight * x).sum(), (weight * out).sum()
    scale[1](wrap(x), wrap(out), 2.0)
    with_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        with_out.backward()


def test_an_inference_tensor_can_be_written():
    with torch.inference_mode():
        out = ones()
    scale[1](np.ones(16, np.float32), out, 2.0)
    assert out.tolist() == [2] * 16
