"""Converts the small tiles that a large one is broadcast from, in place of the large one.

The offsets of a scatter to gathered rows, `rows[:, None] * stride + columns`, have 8 bytes for each
element. Only `rows` needs to pass through shared memory.
"""

from __future__ import annotations

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.hardware import Convert
from tilekit.ir.ops.tiles import Broadcast
from tilekit.layout.linear import Layout
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.placement.layouts import is_quick, operand_layout

_MOST_DEPTH = 16  # A longer chain of ops costs more than the conversion.


@kernel_pass(needs={Stage.LAYOUTS}, before={Stage.EXCHANGES})
def rederive_conversions(kernel: Kernel) -> None:
    """Replace the conversion of a tile that is cheap to compute by computing it again."""
    if not kernel.body.find(Convert):
        return
    depths: dict[Value, int] = {}

    def rederive(op: Op, builder: Builder) -> list[Value] | None:
        if isinstance(op, Convert) and op.x in depths:
            return [_derive(op.x, op.result.layout, depths, builder, {})]
        if (depth := _depth(op, depths)) is not None and depth <= _MOST_DEPTH:
            depths[op.result] = depth
        return None

    rewrite(kernel.body, rederive)
    remove_dead_code(kernel)


def _depth(op: Op, depths: dict[Value, int]) -> int | None:
    """The length of the longest chain of quick ops from broadcasts and constants to `op`.

    None if `op` also needs some other tile.
    """
    if not is_quick(op) or len(op.results) != 1:
        return None
    if isinstance(op, Broadcast) and op.x.type.size < op.result.type.size:
        return 1 + depths.get(op.x, 0)
    tiles = [operand for operand in op.operands if operand.type.size > 1]
    if not all(tile in depths for tile in tiles):
        return None
    return 1 + max((depths[tile] for tile in tiles), default=0)


def _derive(
    tile: Value,
    layout: Layout | None,
    depths: dict[Value, int],
    builder: Builder,
    made: dict[tuple[Value, Layout], Value],
) -> Value:
    """`tile` in `layout`: recomputed if it is in `depths`, and otherwise converted."""
    if layout is None or tile.type.size == 1 or tile.layout == layout:
        return tile
    if (tile, layout) not in made:
        op = tile.producer.clone({}) if tile.producer and tile in depths else Convert(tile)
        op.result.layout = layout
        need = operand_layout(op)
        op.map_operands(lambda operand: _derive(operand, need, depths, builder, made))
        made[tile, layout] = builder.add(op).result
    return made[tile, layout]
