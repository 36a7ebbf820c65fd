"""Describes a tile of an array to TMA, or says why that cannot be done."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.core import Kernel, Parameter, Value
from tilekit.ir.ops.arithmetic import Assume, constant_of
from tilekit.ir.ops.memory import Load, Store, View
from tilekit.ir.ops.rings import Boxes
from tilekit.ir.types import TENSOR_MAP_AXES, BoxFormat, DType, Shape, TensorMap
from tilekit.layout.linear import axis_bits, log2, powers
from tilekit.layout.shared import ROW_BYTES, VECTOR_BYTES
from tilekit.passes.analysis.coalescing import unit_axis
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.refusal import Refusal

_MOST_BOX_BITS = 8  # A box spans at most 256 elements along an axis.
_MOST_BOXES = 64
_NARROWEST_SWIZZLE = 32


def _grow_box(shape: Shape, inner: int, row_bits: int, order: Sequence[int]) -> dict[int, int]:
    """The log2 of the box's extent along each axis, for the largest box that follows `order`.

    TMA writes a box axis by axis, so the box ends where `order` skips a bit of an axis, or returns
    to an axis that it has left.
    """
    taken, axis = {inner: row_bits}, inner
    for bit in order[row_bits:]:
        owner = next(a for a in range(len(shape)) if bit in axis_bits(shape, a))
        count = taken.get(owner, 0)
        continues = owner == axis != inner or owner not in taken
        if not continues or count == _MOST_BOX_BITS or axis_bits(shape, owner)[count] != bit:
            break
        taken[axis := owner] = count + 1
    return taken


class TensorMaps:
    """Plans the TMA copies of one kernel, and lists in it the maps that the launcher builds."""

    def __init__(self, kernel: Kernel, facts: Facts):
        self.kernel, self.facts = kernel, facts
        self.parameters = {parameter.value: parameter for parameter in kernel.parameters}

    def boxes(self, op: Load | Store, dtype: DType, order: Sequence[int], width: int) -> Boxes:
        """Split the tile into TMA boxes, whose rows are swizzled over `width` bytes.

        `order` lists the tile's index bits by rising offset in shared memory.
        """
        shape, inner = op.tile_type.shape, self._check_array(op)
        row_bits = log2(width // dtype.itemsize)
        if width < _NARROWEST_SWIZZLE or order[:row_bits] != axis_bits(shape, inner)[:row_bits]:
            raise Refusal(f"the tile has no contiguous rows of {_NARROWEST_SWIZZLE} bytes")
        taken = _grow_box(shape, inner, row_bits, order)
        count = sum(taken.values())
        if dtype.itemsize << count < ROW_BYTES or 1 << len(order) - count > _MOST_BOXES:
            raise Refusal("the tile is rearranged too finely")

        axes = (*taken, *(axis for axis in reversed(range(len(shape))) if axis not in taken))
        format = BoxFormat(dtype, tuple(1 << taken.get(axis, 0) for axis in axes), width)
        position = self._launch_map(op.array, axes, format)
        if position is None and isinstance(op, Store):
            raise Refusal("the array is chosen or sliced in the kernel")
        unlisted = [bit for bit in powers(1, op.tile_type.size) if bit not in order]
        return Boxes(position, format, axes, (*order[count:], *unlisted))

    def _check_array(self, op: Load | Store) -> int:
        """Refuse an array that a tensor map cannot describe. Gives its contiguous axis."""
        array, (dtype, shape) = op.array, op.tile_type
        inner = unit_axis(array, shape)
        if not op.allow_tma:
            raise Refusal("allow_tma is False")
        if len(shape) > TENSOR_MAP_AXES:
            raise Refusal(f"the array has more than {TENSOR_MAP_AXES} axes")
        if inner is None:
            raise Refusal("the array has no axis of stride 1")
        if any(value.dtype.bitwidth > 32 for value in (*array.extents, *op.origin)):
            raise Refusal("TMA has no 64-bit indices")
        pairs = enumerate(zip(array.extents, array.strides))
        strides = [s for axis, (extent, s) in pairs if axis != inner and constant_of(extent) != 1]
        if not all(map(self._is_positive, strides)):
            raise Refusal("the array may have a stride that is not positive")
        elements = min(self.facts[value].divisor for value in (op.origin[inner], *strides))
        if min(elements * dtype.itemsize, self.facts[array.base].divisor) < VECTOR_BYTES:
            raise Refusal(f"its rows are not aligned to {VECTOR_BYTES} bytes")
        return inner

    def _is_positive(self, value: Value) -> bool:
        promise = self.parameters.get(value) or value.producer
        least = promise.minimum if isinstance(promise, Assume | Parameter) else constant_of(value)
        return least is not None and least > 0

    def _launch_map(self, array: View, axes: Sequence[int], format: BoxFormat) -> int | None:
        """Add a map to `kernel.tensor_maps` for the launcher to build, and give its position.

        Gives None if the array is not described by parameters and constants alone.
        """

        def is_known(value: Value) -> bool:
            return value in self.parameters or constant_of(value) is not None

        def source(value: Value) -> int | str:
            parameter = self.parameters.get(value)
            return parameter.name if parameter else int(constant_of(value) or 0)

        if self.kernel.options.plain_launch or array.base not in self.parameters:
            return None
        if not all(map(is_known, array.operands)) or not all(map(self._is_positive, array.extents)):
            return None
        # An axis of extent 1 never uses its stride, but TMA still wants it aligned.
        unused = VECTOR_BYTES // format.dtype.itemsize
        description = TensorMap(
            base=self.parameters[array.base].name,
            extents=tuple(source(array.extents[axis]) for axis in axes),
            strides=tuple(
                unused if constant_of(array.extents[axis]) == 1 else source(array.strides[axis])
                for axis in axes[1:]
            ),
            format=format,
        )
        if description not in self.kernel.tensor_maps:
            self.kernel.tensor_maps.append(description)
        return self.kernel.tensor_maps.index(description)
