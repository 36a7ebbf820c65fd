"""Train a small transformer block whose layer norms, forward and backward, are tilekit kernels.

The losses match eager PyTorch's, with and without `torch.compile`.
"""

import torch
from torch import nn

import tilekit as tk

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ZERO = tk.PaddingMode.ZERO
ROWS = 8
EPSILON = 1e-5


def normalize(x, i, COLUMNS):
    """Row tile `i` with zero mean and unit variance, and the factor that scaled each row."""
    rows, length = tk.load(x, (i, 0), (ROWS, COLUMNS), padding_mode=ZERO), x.shape[1]
    mean = tk.sum(rows, axis=1, keepdims=True) / length
    centered = tk.where(tk.arange(COLUMNS, dtype=tk.int32) < length, rows - mean, 0)
    factor = tk.rsqrt(tk.sum(centered * centered, axis=1, keepdims=True) / length + EPSILON)
    return centered * factor, factor


@tk.kernel
def forward(x, weight, bias, y, COLUMNS: tk.Constant[int]):
    i = tk.bid(0)
    normal, _ = normalize(x, i, COLUMNS)
    tk.store(y, (i, 0), normal * tk.load(weight, 0, COLUMNS) + tk.load(bias, 0, COLUMNS))


@tk.kernel
def backward(x, weight, dy, dx, dweight, dbias, COLUMNS: tk.Constant[int]):
    """Each block writes its own row of `dweight` and `dbias`, for the caller to add up."""
    i, length = tk.bid(0), x.shape[1]
    normal, factor = normalize(x, i, COLUMNS)
    upstream = tk.load(dy, (i, 0), (ROWS, COLUMNS), padding_mode=ZERO)
    weighted = upstream * tk.load(weight, 0, COLUMNS, padding_mode=ZERO)
    mean = tk.sum(weighted, axis=1, keepdims=True) / length
    slope = tk.sum(weighted * normal, axis=1, keepdims=True) / length
    tk.store(dx, (i, 0), (weighted - mean - normal * slope) * factor)
    tk.store(dweight, (i, 0), tk.sum(upstream * normal, axis=0, keepdims=True))
    tk.store(dbias, (i, 0), tk.sum(upstream, axis=0, keepdims=True))


def tiling(x):
    """The number of blocks, and the least power of two that covers a row."""
    return (x.shape[0] + ROWS - 1) // ROWS, 1 << (x.shape[1] - 1).bit_length()


class LayerNormFunction(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, bias):
        blocks, columns = tiling(x)
        y = torch.empty_like(x)
        forward[blocks](x, weight, bias, y, columns)
        context.save_for_backward(x, weight)
        return y

    @staticmethod
    def backward(context, dy):
        x, weight = context.saved_tensors
        blocks, columns = tiling(x)
        dx = torch.empty_like(x)
        dweight, dbias = x.new_empty(blocks, x.shape[1]), x.new_empty(blocks, x.shape[1])
        backward[blocks](x, weight, dy, dx, dweight, dbias, columns)
        return dx, dweight.sum(0), dbias.sum(0)


class LayerNorm(nn.LayerNorm):
    def forward(self, x):
        return LayerNormFunction.apply(x.flatten(0, -2), self.weight, self.bias).view_as(x)


class Block(nn.Module):
    def __init__(self, norm, width=48, heads=4):
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_mlp = norm(width), norm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 96), nn.GELU(), nn.Linear(96, width))

    def forward(self, x):
        qkv = self.qkv(self.before_attention(x)).unflatten(2, (3, self.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.before_mlp(x))


def train(norm, backend=None, steps=8):
    """Teach a block to output its previous input, and give the loss at each step."""
    torch.manual_seed(0)
    model = Block(norm).to(DEVICE)
    x = torch.randn(3, 10, 48, device=DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    if backend:
        model = torch.compile(model, fullgraph=True, backend=backend)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), x.roll(1, dims=1))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def main(backend="inductor"):
    expected = train(nn.LayerNorm)
    for title, losses in [("eager", train(LayerNorm)), ("compiled", train(LayerNorm, backend))]:
        torch.testing.assert_close(losses, expected, rtol=1e-4, atol=0)
        print(f"{title}: the loss falls from {losses[0]:.4f} to {losses[-1]:.4f}, as in PyTorch")


if __name__ == "__main__":
    main()
