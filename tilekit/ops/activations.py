"""SwiGLU, the gated activation between a transformer's two feed-forward products."""

from typing import Any

import tilekit as tk
from tilekit.ops.arrays import FLOATS, Array, as_rows, dtype_name, empty, require
from tilekit.ops.operations import Operation, run
from tilekit.ops.pieces import load_float32, store

_TILE = 8, 256


@tk.kernel
def gate_rows(gate: tk.Array, up: tk.Array, out: tk.Array) -> None:
    at = divmod(tk.bid(0), tk.cdiv(out.shape[1], _TILE[1]))
    gates = load_float32(gate, at, _TILE)
    store(out, at, gates * tk.sigmoid(gates) * load_float32(up, at, _TILE))


@tk.kernel
def gate_rows_backward(
    gate: tk.Array, up: tk.Array, d_out: tk.Array, d_gate: tk.Array, d_up: tk.Array
) -> None:
    at = divmod(tk.bid(0), tk.cdiv(d_out.shape[1], _TILE[1]))
    gates, ups, upstream = (load_float32(x, at, _TILE) for x in (gate, up, d_out))
    opening = tk.sigmoid(gates)
    store(d_gate, at, upstream * ups * opening * (1 + gates * (1 - opening)))
    store(d_up, at, upstream * gates * opening)


def _halves(gate: Array, up: Array) -> tuple[Array, Array]:
    middle = gate.shape[1] // 2
    return (gate[:, :middle], gate[:, middle:]) if up is None else (gate, up)


def _blocks(x: Array) -> int:
    return tk.cdiv(x.shape[0], _TILE[0]) * tk.cdiv(x.shape[1], _TILE[1])


class SwiGLU(Operation):
    def forward(self, gate: Array, up: Array) -> Any:
        halves = _halves(gate, up)
        out = empty(gate, halves[0].shape)
        gate_rows[_blocks(out)](*halves, out)
        return out, (gate, up)

    def backward(self, saved: Any, needed: Any, d_out: Array) -> Any:
        gradients = tuple([None if x is None else empty(x, x.shape) for x in saved])
        gate_rows_backward[_blocks(d_out)](*_halves(*saved), d_out, *_halves(*gradients))
        return gradients


def swiglu(gate: Array, up: Array = None) -> Array:
    """`silu(gate) * up`. Without `up`, the two are the halves of the last axis of `gate`."""
    require("gate", gate, FLOATS)
    if up is not None:
        require("up", up, [dtype_name(gate)], gate.shape)
    elif gate.shape[-1] % 2:
        raise tk.TileValueError(f"a last axis of {gate.shape[-1]} cannot be cut in halves")
    out = run(SwiGLU(), as_rows(gate), None if up is None else as_rows(up))
    return out.reshape(*gate.shape[:-1], out.shape[1])
