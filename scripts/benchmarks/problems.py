"""Random inputs for each kind of kernel, with the right answer and the work that it takes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from benchmarks.device import DEVICE

EPSILON = 1e-5
SCALE_GROUP = 128  # Rows of quantized weights that share their scales.
_TOLERANCE = {torch.bfloat16: 1e-2, torch.float16: 2e-3, torch.float32: 1e-4}
_TFLOAT32_TOLERANCE = 3e-3


@dataclass
class Problem:
    inputs: tuple[Any, ...]
    out: Any  # A tensor, or a list of them.
    reference: Callable[[], Any]  # Computes `out` in float32.
    work: float  # Bytes moved, or floating-point operations.
    tolerance: float

    def poison(self) -> None:
        for out in _as_list(self.out):
            out.fill_(math.nan if out.is_floating_point() else -1)

    def check(self, result: Any, expected: Any) -> None:
        """Compare row by row, so that a few wrong elements are not lost among millions."""
        for got, wanted in zip(_as_list(result), _as_list(expected), strict=True):
            error = ((got.float() - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max().item()
            if not error <= self.tolerance:
                raise AssertionError(f"wrong result: a row's relative error is {error:.2g}")


def _as_list(tensors: Any) -> list[Tensor]:
    return tensors if isinstance(tensors, list) else [tensors]


def _random(*shape: int, dtype: torch.dtype) -> Tensor:
    return torch.randn(shape, device=DEVICE).to(dtype)


def _empty(*shape: int, dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=DEVICE)


def _streaming(function: Callable[..., Tensor], *inputs: Tensor, shape: Sequence[int]) -> Problem:
    """A problem whose work is to read each input and write the output once."""
    out = _empty(*shape, dtype=inputs[0].dtype)
    moved = sum(tensor.nbytes for tensor in (*inputs, out))

    def reference() -> Tensor:
        return function(*(tensor.float() for tensor in inputs))

    return Problem(inputs, out, reference, moved, _TOLERANCE[out.dtype])


def add(length: int) -> Problem:
    x, y = (_random(length, dtype=torch.float32) for _ in range(2))
    return _streaming(torch.add, x, y, shape=x.shape)


def multiply_pairs(length: int) -> Problem:
    x = _random(2 * length, dtype=torch.bfloat16)
    return _streaming(lambda x: x[::2] * x[1::2], x, shape=(length,))


def softmax(rows: int, columns: int) -> Problem:
    x = _random(rows, columns, dtype=torch.bfloat16)
    return _streaming(lambda x: x.softmax(1), x, shape=x.shape)


def layer_norm(rows: int, columns: int) -> Problem:
    def reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return torch.layer_norm(x, (columns,), weight, bias, EPSILON)

    x = _random(rows, columns, dtype=torch.bfloat16)
    weight, bias = (_random(columns, dtype=x.dtype) for _ in range(2))
    return _streaming(reference, x, weight, bias, shape=x.shape)


def rms_norm(rows: int, columns: int) -> Problem:
    def reference(x: Tensor, weight: Tensor) -> Tensor:
        return torch.rms_norm(x, (columns,), weight, EPSILON)

    x = _random(rows, columns, dtype=torch.bfloat16)
    return _streaming(reference, x, _random(columns, dtype=x.dtype), shape=x.shape)


def cumsum(rows: int, columns: int) -> Problem:
    x = _random(rows, columns, dtype=torch.float32)
    return _streaming(lambda x: x.cumsum(1), x, shape=x.shape)


def row_sum(rows: int, columns: int) -> Problem:
    x = _random(rows, columns, dtype=torch.float32)
    return _streaming(lambda x: x.sum(1), x, shape=(rows,))


def transpose(rows: int, columns: int) -> Problem:
    x = _random(rows, columns, dtype=torch.float32)
    return _streaming(torch.t, x, shape=(columns, rows))


def matmul(
    m: int,
    n: int,
    k: int,
    dtype: torch.dtype = torch.bfloat16,
    layout: str = "NN",
    batch: tuple[int, ...] = (),
) -> Problem:
    """`layout` has a letter for each operand: N for row-major, T for column-major."""

    def operand(rows: int, columns: int, order: str) -> Tensor:
        if order == "T":
            return _random(*batch, columns, rows, dtype=dtype).mT
        return _random(*batch, rows, columns, dtype=dtype)

    a, b = operand(m, k, layout[0]), operand(k, n, layout[1])
    out = _empty(*batch, m, n, dtype=torch.bfloat16 if dtype.itemsize == 1 else dtype)
    tolerance = _TFLOAT32_TOLERANCE if dtype == torch.float32 else _TOLERANCE[out.dtype]
    return Problem((a, b), out, lambda: a.float() @ b.float(), 2 * k * out.numel(), tolerance)


def linear_relu(m: int, n: int, k: int) -> Problem:
    plain = matmul(m, n, k)
    bias = _random(n, dtype=plain.out.dtype) * math.sqrt(k)  # As large as the products.

    def reference() -> Tensor:
        return torch.relu(plain.reference() + bias)

    return Problem((*plain.inputs, bias), plain.out, reference, plain.work, plain.tolerance)


def quantized_matmul(m: int, n: int, k: int) -> Problem:
    a, out = _random(m, k, dtype=torch.bfloat16), _empty(m, n, dtype=torch.bfloat16)
    weights = torch.randint(-128, 128, (k, n), dtype=torch.int8, device=DEVICE)
    scales = _random(math.ceil(k / SCALE_GROUP), n, dtype=a.dtype)

    def reference() -> Tensor:
        return a.float() @ (weights * scales.repeat_interleave(SCALE_GROUP, 0)[:k]).float()

    return Problem((a, weights, scales), out, reference, 2 * k * out.numel(), _TOLERANCE[a.dtype])


def gathered_matmul(m: int, n: int, k: int) -> Problem:
    plain = matmul(m, n, k)
    (a, b), rows = plain.inputs, torch.randperm(m, dtype=torch.int32, device=DEVICE)
    return replace(plain, inputs=(a, rows, b), reference=lambda: plain.reference()[rows])


def doubly_gathered_matmul(m: int, n: int, k: int) -> Problem:
    plain = matmul(m, n, k, layout="NT")
    a, b = plain.inputs
    a_rows, b_rows = (torch.randperm(count, dtype=torch.int32, device=DEVICE) for count in (m, n))
    inputs = a, a_rows, b.T, b_rows
    return replace(plain, inputs=inputs, reference=lambda: plain.reference()[a_rows][:, b_rows])


def expert_matmul(rows: list[int], n: int, k: int) -> Problem:
    """Expert `e` multiplies the next `rows[e]` rows of `a`."""
    a = _random(sum(rows), k, dtype=torch.bfloat16)
    weights = _random(len(rows), k, n, dtype=a.dtype)
    out = _empty(sum(rows), n, dtype=a.dtype)

    def reference() -> Tensor:
        return torch.cat([part.float() @ w.float() for part, w in zip(a.split(rows), weights)])

    return Problem((a, weights, rows), out, reference, 2 * k * out.numel(), _TOLERANCE[a.dtype])


def expert_of_each_tile(rows: list[int], tile_rows: int) -> Tensor:
    experts = [expert for expert, count in enumerate(rows) for _ in range(count // tile_rows)]
    return torch.tensor(experts, dtype=torch.int32, device=DEVICE)


def grouped_matmul(shapes: list[tuple[int, int, int]]) -> Problem:
    groups = [matmul(*shape) for shape in shapes]
    return Problem(
        inputs=tuple(list(operands) for operands in zip(*(group.inputs for group in groups))),
        out=[group.out for group in groups],
        reference=lambda: [group.reference() for group in groups],
        work=sum(group.work for group in groups),
        tolerance=groups[0].tolerance,
    )


def attention(heads: int, key_heads: int, length: int, head_size: int, causal: bool) -> Problem:
    q = _random(1, heads, length, head_size, dtype=torch.bfloat16)
    k, v = (_random(1, key_heads, length, head_size, dtype=q.dtype) for _ in range(2))

    def attend(head: int) -> Tensor:
        key_head = head // (heads // key_heads)
        weights = torch.exp(q[0, head].float() @ k[0, key_head].float().T / math.sqrt(head_size))
        if causal:
            weights.tril_()
        return weights @ v[0, key_head].float() / weights.sum(1, keepdim=True)

    def reference() -> Tensor:
        return torch.stack([attend(head) for head in range(heads)])[None]

    operations = (2 if causal else 4) * length * q.numel()
    out = torch.empty_like(q)
    return Problem((q, k, v, causal), out, reference, operations, _TOLERANCE[q.dtype])


class _Dropout(Problem):
    def check(self, result: Any, expected: Any) -> None:
        """Each contender draws its own mask, which must add noise of a known size and no bias."""
        p, error, power = self.inputs[-1], result.float() - expected, expected.square().sum()
        bias = ((error * expected).sum() / power).item()
        noise = (error.square().sum() / power).item() / (p / (1 - p))
        if not (abs(bias) <= self.tolerance and 2 / 3 < noise < 3 / 2):
            raise AssertionError(f"wrong result: bias {bias:.2g}, and {noise:.2f} times the noise")


def attention_with_dropout(heads: int, length: int, head_size: int, p: float) -> Problem:
    plain = attention(heads, heads, length, head_size, causal=False)
    return _Dropout((*plain.inputs[:3], p), plain.out, plain.reference, plain.work, tolerance=0.03)
