"""PyTorch's own kernels: cuBLAS for matmul, cuDNN for attention. Each returns its result."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.configurations import UNTUNED
from benchmarks.device import DEVICE, ON_GPU, Launch
from benchmarks.problems import EPSILON


def _eager(function: Callable[..., Any]) -> tuple[Callable[..., Launch], list[dict[str, Any]]]:
    return partial(partial, function), UNTUNED


def _matmul(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    return torch.matmul(a, b, out=out)


def _tfloat32_matmul(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    torch.set_float32_matmul_precision("high")
    try:
        return _matmul(a, b, out)
    finally:
        torch.set_float32_matmul_precision("highest")  # The references need all of float32.


def _float8_matmul(fast: bool, a: Tensor, b: Tensor, out: Tensor) -> Launch:
    one = torch.ones((), device=DEVICE)
    return partial(torch._scaled_mm, a, b, one, one, out_dtype=out.dtype, use_fast_accum=fast)


def _grouped_matmul(a_list: Any, b_list: Any, out_list: Any) -> list[Tensor]:
    return [_matmul(a, b, out) for a, b, out in zip(a_list, b_list, out_list)]


def _expert_matmul(a: Tensor, weights: Tensor, rows: list[int], out: Tensor) -> Tensor:
    _grouped_matmul(a.split(rows), weights, out.split(rows))
    return out


def _attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, out: Tensor) -> Tensor:
    grouped = q.shape[1] != k.shape[1]
    return _attention_by("CUDNN_ATTENTION", q, k, v, is_causal=causal, enable_gqa=grouped)


def _attention_by(backend: str, *arrays: Tensor, **options: Any) -> Tensor:
    with sdpa_kernel(getattr(SDPBackend, backend) if ON_GPU else SDPBackend.MATH):
        return scaled_dot_product_attention(*arrays, **options)


def _any_attention(
    q: Tensor, k: Tensor, v: Tensor, causal: bool, _: Tensor, backend: str
) -> Launch:
    return partial(_attention_by, backend, q, k, v, is_causal=causal)


def _dropout(q: Tensor, k: Tensor, v: Tensor, p: float, _: Tensor, backend: str) -> Launch:
    return partial(_attention_by, backend, q, k, v, dropout_p=p)


_BACKENDS = [{"backend": "CUDNN_ATTENTION"}, {"backend": "FLASH_ATTENTION"}]
_SOFTMAX = _eager(lambda x, out: x.softmax(1))
_ROW_SUM = _eager(lambda x, out: torch.sum(x, 1, out=out))
_RMS_NORM = _eager(lambda x, weight, out: torch.rms_norm(x, weight.shape, weight, EPSILON))

KERNELS = {
    "add": _eager(lambda x, y, out: torch.add(x, y, out=out)),
    "multiply_pairs": _eager(lambda x, out: torch.mul(x[::2], x[1::2], out=out)),
    **dict.fromkeys(("softmax", "softmax_short", "softmax_long", "softmax_huge"), _SOFTMAX),
    "softmax_fitted": _SOFTMAX,
    "layer_norm": _eager(lambda x, w, bias, out: torch.layer_norm(x, w.shape, w, bias, EPSILON)),
    "cumsum": _eager(lambda x, out: torch.cumsum(x, 1, out=out)),
    "transpose": _eager(lambda x, out: out.copy_(x.T)),
    "row_sum": _ROW_SUM,
    "row_sum_long": _ROW_SUM,
    "rms_norm": _RMS_NORM,
    "rms_norm_long": _RMS_NORM,
    "matmul": _eager(_matmul),
    "pointer_matmul": _eager(_matmul),
    "matmul_few_tiles": _eager(_matmul),
    "matmul_split": _eager(_matmul),
    "matmul_sm80": _eager(_matmul),
    "float8_matmul": (partial(_float8_matmul, False), UNTUNED),
    "float8_linear": (partial(_float8_matmul, True), UNTUNED),
    "tfloat32_matmul": _eager(_tfloat32_matmul),
    "linear_relu": _eager(lambda a, b, bias, out: torch._addmm_activation(bias, a, b)),
    "batched_matmul": _eager(_matmul),
    "expert_matmul": _eager(_expert_matmul),
    "grouped_matmul": _eager(_grouped_matmul),
    "persistent_matmul": _eager(_matmul),
    "attention": _eager(_attention),
    "attention_fitted": (_any_attention, _BACKENDS),
    "attention_dropout": (_dropout, _BACKENDS),
}
