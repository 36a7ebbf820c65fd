"""Describes a tile of an array to TMA, or says why that cannot be done.

The cheapest tensor map is one that the launcher builds. If the kernel computes the array's base or
extents, that map *roams*, as `Boxes` explains. Only if it computes a stride does the producer warp
write a map itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.core import Kernel, Parameter, Value
from tilekit.ir.ops.arithmetic import Assume, Binary, Cast, constant_of
from tilekit.ir.ops.memory import Load, Store, View
from tilekit.ir.ops.rings import ROAMING_EXTENT, ROAMING_STRIDES, Boxes
from tilekit.ir.types import TENSOR_MAP_AXES, BoxFormat, DType, Shape, TensorMap, int32, int64
from tilekit.layout.linear import axis_bits, log2, powers
from tilekit.layout.shared import ROW_BYTES, VECTOR_BYTES
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.coalescing import is_multiple, unit_axis
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.refusal import Refusal

_MOST_BOX_BITS = 8  # A box spans at most 256 elements along an axis.
_MOST_BOXES = 64
_NARROWEST_SWIZZLE = 32
_ROWS_IN_SWIZZLE = 8
_STRIDE_LIMIT = 1 << 40  # In bytes.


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

    def boxes(
        self,
        op: Load | Store,
        dtype: DType,
        order: Sequence[int],
        width: int,
        *,
        own_map: bool = False,
    ) -> Boxes:
        """Split the tile into TMA boxes, whose rows are swizzled over `width` bytes.

        `order` lists the tile's index bits by rising offset in shared memory. With `own_map`, the
        producer may write a tensor map that the launcher cannot build.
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
        box = [1 << taken.get(axis, 0) for axis in axes]
        if isinstance(op, Load) and (last := len(taken) - 1):  # Its rows of padding stay unread.
            rows = op.true_shape[axes[last]]
            box[last] = min(box[last], rows + -rows % _ROWS_IN_SWIZZLE)
        format = BoxFormat(dtype, tuple(box), width)
        unlisted = [bit for bit in powers(1, op.tile_type.size) if bit not in order]
        boxes = Boxes(None, format, axes, (*order[count:], *unlisted))
        try:
            return self._with_launch_map(op, boxes)
        except Refusal:
            if not own_map or self._moves_with_each_tile(op):
                raise
        if any(value.dtype.bitwidth > 32 for value in (*op.array.extents, *op.origin)):
            raise Refusal("TMA has no 64-bit indices")
        return boxes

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
        pairs = enumerate(zip(array.extents, array.strides))
        strides = [s for axis, (extent, s) in pairs if axis != inner and constant_of(extent) != 1]
        if not all(map(self._is_positive, strides)):
            raise Refusal("the array may have a stride that is not positive")
        if any((constant_of(s) or 0) * dtype.itemsize >= _STRIDE_LIMIT for s in strides):
            raise Refusal("a stride of the array is too large")
        elements = min(self.facts[value].divisor for value in (op.origin[inner], *strides))
        if min(elements * dtype.itemsize, self.facts[array.base].divisor) < VECTOR_BYTES:
            raise Refusal(f"its rows are not aligned to {VECTOR_BYTES} bytes")
        return inner

    def _is_positive(self, value: Value) -> bool:
        promise = self.parameters.get(value) or value.producer
        if isinstance(promise, Binary) and promise.function == "floordiv":  # As in `Array.view`.
            size = constant_of(promise.y) or 0
            is_exact = size > 0 and self.facts[promise.x].divisor % size == 0
            return is_exact and self._is_positive(promise.x)
        least = promise.minimum if isinstance(promise, Assume | Parameter) else constant_of(value)
        if least is not None and least > 0:
            return True
        return _original(value) is not value and self._is_positive(_original(value))

    def _moves_with_each_tile(self, op: Load | Store) -> bool:
        """Whether a loop changes the view for every load, which is too often to write a map."""
        flow = self.facts.flow
        loops = flow.loops(op)[:1]
        return all(constant_of(x) == 0 for x in op.origin) and loops == [flow.parent[op.array]]

    def _with_launch_map(self, op: Load | Store, boxes: Boxes) -> Boxes:
        """`boxes` with a map that the launcher builds, which is added to `kernel.tensor_maps`."""
        if self.kernel.options.plain_launch:
            raise Refusal("a plain launch passes no tensor maps")
        array, (dtype, shape) = op.array, op.tile_type
        known = {axis: self._known_extent(op, axis) for axis in boxes.axes}
        extents = [known[axis] or shape[axis] for axis in boxes.axes]
        # An axis of extent 1 never uses its stride, but TMA still wants it aligned.
        unused = VECTOR_BYTES // dtype.itemsize
        strides = [
            unused if constant_of(array.extents[axis]) == 1 else self._known(array.strides[axis])
            for axis in boxes.axes[1:]
        ]
        if not all(strides):
            raise Refusal("the kernel computes or loads a stride of the array")
        base = self.parameters.get(array.base)
        if base is None or not all(known.values()):
            base = self._home(array)
            boxes = self._roaming(op, boxes, [axis for axis in boxes.axes if not known[axis]])
            extents += [ROAMING_EXTENT] * len(ROAMING_STRIDES)
            strides += [stride // dtype.itemsize for stride in ROAMING_STRIDES]
        description = TensorMap(base.name, tuple(extents), tuple(strides), boxes.format)
        if description not in self.kernel.tensor_maps:
            self.kernel.tensor_maps.append(description)
        return boxes._replace(tensor_map=self.kernel.tensor_maps.index(description))

    def _known(self, value: Value) -> int | str:
        """The positive constant or int32 parameter that `value` is, or else 0."""
        parameter = self.parameters.get(_original(value))
        if parameter and parameter.value.dtype.bitwidth <= 32 and self._is_positive(value):
            return parameter.name
        return max(int(constant_of(value) or 0), 0)

    def _known_extent(self, op: Load | Store, axis: int) -> int | str:
        """The extent for a map to have along `axis`, or 0 if the launcher cannot give it."""
        extent = op.array.extents[axis]
        is_narrow = _original(op.origin[axis]).dtype.bitwidth <= 32
        is_narrow |= constant_of(op.origin[axis]) == 0
        return self._known(extent) if is_narrow and (constant_of(extent) or 0) < 1 << 31 else 0

    def _home(self, array: View) -> Parameter:
        """A pointer parameter for a roaming map to start from."""
        roots = Aliasing(self.kernel, self.facts.flow).roots(array.base)
        if home := next((r for r in roots if r.name and r.divisor >= VECTOR_BYTES), None):
            return home
        raise Refusal("the array is chosen in the kernel")

    def _roaming(self, op: Load | Store, boxes: Boxes, clipped: Sequence[int]) -> Boxes:
        """Check that a roaming map can serve the view, and adapt `boxes` to one."""
        dtype, inner = op.tile_type.dtype, boxes.axes[0]
        box = boxes.format.box + (1,) * len(ROAMING_STRIDES)
        if len(box) > TENSOR_MAP_AXES:
            raise Refusal("the array is computed in the kernel, and has more than 3 axes")
        # A map that is one tile long cannot cut off both ends of a tile.
        if not all(is_multiple(op.origin[a], op.true_shape[a], self.facts) for a in clipped):
            raise Refusal("the array is computed in the kernel, and the tile may start before it")
        row_bytes = self.facts[op.array.extents[inner]].divisor * dtype.itemsize
        if inner in clipped and row_bytes < VECTOR_BYTES:
            raise Refusal(f"its rows may not end at a multiple of {VECTOR_BYTES} bytes")
        format = boxes.format._replace(box=box)
        return boxes._replace(format=format, roams=True, clipped=tuple(clipped))


def _original(value: Value) -> Value:
    """`value` as it was before any promise about it, and any cast from int32 to int64."""
    match value.producer:
        case Assume(x=x):
            return _original(x)
        case Cast(x=x) if (x.dtype, value.dtype) == (int32, int64):
            return _original(x)
    return value
