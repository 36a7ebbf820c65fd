"""The register layouts that memory and the tensor cores ask for."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilekit.layout.linear import LANE_BITS, Layout, LinearMap, axis_bits, log2, powers

_LEAST_SQUARED, _BITS_HELD_ALONG = 32, 3


def coalesced(order: Sequence[int], vector: int, threads: int) -> Layout:
    """Spread index bits, listed by rising address, so that a warp reads neighbouring vectors.

    A vector has up to `vector` bits. Warps take the highest bits, which keeps each row of a tile in
    as few warps as possible, and so makes reductions cheap.
    """
    held = max(0, min(vector, len(order) - log2(threads)))
    lanes, rest = order[held : held + LANE_BITS], order[held + LANE_BITS :]
    warps = rest[max(0, len(rest) - (log2(threads) - LANE_BITS)) :]
    return Layout.spread(1 << len(order), threads, [*lanes, *warps])


def coalesced_like(model: Layout, order: Sequence[int], vector: int) -> Layout:
    """A layout whose lanes cover eight neighbouring vectors, and that otherwise follows `model`.

    Keeping `model`'s register bits makes converting between the two layouts cheap: the tile can go
    through shared memory a part at a time, and in vectors.
    """
    held, first = order[:vector], order[vector : vector + 3]
    kept = [bit for bit in model.threads if bit and bit not in (*held, *first)]
    spare = [bit for bit in order[vector + 3 :] if bit not in kept]
    warps = [bit for bit in kept if bit in model.warps]
    others = [bit for bit in kept if bit not in warps] + spare
    count = LANE_BITS - len(first)
    threads = [*first, *others[:count], *warps, *others[count:]]
    return Layout.spread(model.size, 1 << len(model.threads), threads)


def for_reducing(shape: Sequence[int], axis: int, threads: int) -> Layout | None:
    """A layout in which reducing `axis` takes no barrier and few shuffles, if one exists."""
    size, along = math.prod(shape), axis_bits(shape, axis)
    across = [bit for bit in powers(1, size) if bit not in along]
    warp_count = log2(threads) - LANE_BITS
    if len(across) < warp_count or size < threads:
        return None
    across, warps = across[: len(across) - warp_count], across[len(across) - warp_count :]
    lanes_along = max(0, LANE_BITS - len(across))
    # A thread loads and computes whatever is broadcast along the other axis for each element that
    # it holds along this one. With many elements, a few more shuffles cost less than that.
    if size // threads >= _LEAST_SQUARED:
        lanes_along = max(lanes_along, min(LANE_BITS, len(along) - _BITS_HELD_ALONG))
        across = across[len(across) - (LANE_BITS - lanes_along) :]
    lanes = across[: LANE_BITS - lanes_along] + along[len(along) - lanes_along :]
    return Layout.spread(size, threads, lanes + warps)


def matrix_bits(shape: Sequence[int]) -> tuple[list[int], list[int], list[int]]:
    """The index bits of a matrix's batch, rows and columns."""
    batch = axis_bits(shape, 0) if len(shape) == 3 else []
    return batch, axis_bits(shape, -2), axis_bits(shape, -1)


def operand_bits(accumulator: Sequence[int], operand: Sequence[int], depth_axis: int) -> LinearMap:
    """From an accumulator's index to that of the first element that it needs from an operand."""
    images: list[int] = []
    for axis in range(-1, -len(operand) - 1, -1):
        images += [0] * log2(accumulator[axis]) if axis == depth_axis else axis_bits(operand, axis)
    return LinearMap(images)


def fma_operand(
    layout: Layout, accumulator: Sequence[int], operand: Sequence[int], depth_axis: int
) -> Layout:
    """Each thread holds the whole depth of the rows or columns that its results need."""
    threads = layout.threads.then(operand_bits(accumulator, operand, depth_axis))
    return Layout(math.prod(operand), threads)


def mma_operand(
    layout: Layout,
    accumulator: Sequence[int],
    operand: Sequence[int],
    depth_axis: int,
    itemsize: int,
) -> Layout:
    """A lane holds one word along the depth, and four lanes share a row of A or a column of B."""
    in_word = max(0, 2 - log2(itemsize))
    depth = axis_bits(operand, depth_axis)
    needed = fma_operand(layout, accumulator, operand, depth_axis)
    across = needed.lanes[2:] if depth_axis == -1 else axis_bits(operand, -1)[:3]
    threads = LinearMap([*depth[in_word : in_word + 2], *across, *needed.warps])
    return Layout(math.prod(operand), threads)
