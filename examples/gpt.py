"""Train a small GPT on `tilekit.ops`, beside the same model on torch's own kernels.

Both run under `torch.compile(fullgraph=True)`. Without a GPU the model is tiny.
"""

import statistics
import time
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from tilekit import ops

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Size:
    vocabulary: int
    layers: int
    heads: int
    width: int
    hidden: int
    batch: int
    length: int


SMALL = Size(vocabulary=50304, layers=6, heads=6, width=768, hidden=2048, batch=32, length=1024)
TINY = Size(vocabulary=64, layers=1, heads=2, width=32, hidden=32, batch=2, length=16)


class TorchOps:
    """What the model needs of `tilekit.ops`, in plain torch."""

    matmul = staticmethod(torch.matmul)

    @staticmethod
    def rms_norm(x, weight, residual):
        total = x + residual
        return functional.rms_norm(total, weight.shape, weight, 1e-6), total

    @staticmethod
    def rotary(x, cos, sin):
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, first * sin + second * cos], -1).to(x.dtype)

    @staticmethod
    def attention(q, k, v, causal):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    @staticmethod
    def swiglu(x):
        gate, up = x.chunk(2, -1)
        return functional.silu(gate) * up

    @staticmethod
    def linear_cross_entropy(x, weights, targets):
        return functional.cross_entropy((x @ weights).flatten(0, 1).float(), targets.flatten())


def matrix(rows, columns):
    return nn.Parameter(torch.randn(rows, columns) * 0.02)


class Block(nn.Module):
    def __init__(self, size):
        super().__init__()
        width, self.heads = size.width, size.heads
        self.norms = nn.ParameterList([torch.ones(width), torch.ones(width)])
        self.qkv, self.mix = matrix(width, 3 * width), matrix(width, width)
        self.up, self.down = matrix(width, 2 * size.hidden), matrix(size.hidden, width)

    def forward(self, ops, update, stream, angles):
        """Each norm adds the last layer's `update` to the `stream` as it reads the two."""
        x, stream = ops.rms_norm(update, self.norms[0], residual=stream)
        thirds = ops.matmul(x, self.qkv).chunk(3, 2)
        q, k, v = [third.unflatten(2, (self.heads, -1)).transpose(1, 2) for third in thirds]
        x = ops.attention(ops.rotary(q, *angles), ops.rotary(k, *angles), v, causal=True)
        update = ops.matmul(x.transpose(1, 2).flatten(2), self.mix)
        x, stream = ops.rms_norm(update, self.norms[1], residual=stream)
        return ops.matmul(ops.swiglu(ops.matmul(x, self.up)), self.down), stream


class GPT(nn.Module):
    def __init__(self, ops, size):
        super().__init__()
        self.ops = ops
        self.embedding = matrix(size.vocabulary, size.width)
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.layers))
        self.norm = nn.Parameter(torch.ones(size.width))
        self.head = matrix(size.width, size.vocabulary)

    def forward(self, tokens, targets, angles):
        update = functional.embedding(tokens, self.embedding)
        stream = torch.zeros_like(update)
        for block in self.blocks:
            update, stream = block(self.ops, update, stream, angles)
        x, _ = self.ops.rms_norm(update, self.norm, residual=stream)
        return self.ops.linear_cross_entropy(x, self.head, targets)


def trainer(ops, size, backend, steps):
    """A function that takes one step. The text counts upward, in steps of 1, 2 or 3."""
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = GPT(ops, size).bfloat16()
        rates = 1e4 ** -torch.arange(0, 1, 2 * size.heads / size.width)
        turns = torch.outer(torch.arange(size.length), rates)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.3 / size.width, fused=True)
    # Without a warm-up, training magnifies mere differences of rounding until the losses part.
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / steps, total_iters=steps)
    compiled = torch.compile(model, fullgraph=True, backend=backend, dynamic=False)
    angles, generator = (turns.cos(), turns.sin()), torch.Generator(DEVICE).manual_seed(0)

    def step():
        shape = size.batch, size.length + 1
        gaps = torch.randint(1, 4, shape, device=DEVICE, generator=generator)
        text = gaps.cumsum(1) % size.vocabulary
        loss = compiled(text[:, :-1], text[:, 1:], angles)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        warm_up.step()
        return loss.detach()

    return step


def main(size=SMALL if DEVICE == "cuda" else TINY, backend="inductor", turns=6, steps=5):
    kernels = {"torch": TorchOps, "tilekit": ops}
    trainers = {name: trainer(kernels[name], size, backend, turns * steps) for name in kernels}
    losses, times = {name: [] for name in trainers}, {name: [] for name in trainers}
    for _ in range(turns):  # In turns, so that both meet the same clock speeds.
        for name, step in trainers.items():
            start = time.perf_counter()
            losses[name] += torch.stack([step() for _ in range(steps)]).tolist()
            times[name].append((time.perf_counter() - start) / steps)

    for name in trainers:
        first, last, seconds = losses[name][0], losses[name][-1], statistics.median(times[name])
        print(
            f"{name}: the loss falls from {first:.3f} to {last:.3f}, {seconds * 1e3:.1f} ms a step"
        )
    assert losses["tilekit"][-1] < losses["tilekit"][0]
    torch.testing.assert_close(losses["tilekit"], losses["torch"], rtol=0.01, atol=0)
    print("the losses match torch's")


if __name__ == "__main__":
    main()
