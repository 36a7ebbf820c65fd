"""Turns a gather or scatter of a strided block, under a mask of bounds, into a tile load or store.

    gather(p, rows[:, None] * stride + columns, mask=(rows < M)[:, None])
        becomes
    load(view(p + the first offset, extents=(M - the first row, ...), strides=(stride, 1)), (0, 0))

The view holds just the elements of the tile that the mask selects. So the same addresses are
accessed, whatever the kernel has added to the base.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Value
from tilekit.ir.ops.arithmetic import Select, constant_of
from tilekit.ir.ops.memory import Advance, Gather, Load, Scatter, Store, View
from tilekit.ir.types import DTYPES, global_pointer, int32, int64
from tilekit.passes.analysis.affine import Affines, Wrap
from tilekit.passes.analysis.aliasing import Aliasing
from tilekit.passes.analysis.bounds import Bound, as_bound, conjuncts
from tilekit.passes.analysis.coalescing import moved_tile
from tilekit.passes.analysis.facts import Facts
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.analysis.ranges import Ranges
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.analysis.wrapping import check_unseen, counts_up_from_zero
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.prepare.simplify import merge_duplicates


@kernel_pass(needs={Stage.HOISTED}, before={Stage.VECTORS})
def recognize_tiles(kernel: Kernel) -> None:
    """Replace each gather and scatter that is a tile access, and say why the others are not."""
    if not any(map(_is_candidate, kernel.body.walk())):
        return
    recognizer = _Recognizer(kernel)
    rewrite(kernel.body, recognizer.affines.visit)
    # All are planned first, since a wrapping gather is judged by the scatters that follow it.
    plans = {op: recognizer.plan(op) for op in recognizer.flow.parent if _is_candidate(op)}

    def replace(op: Op, builder: Builder) -> Sequence[Value] | None:
        if not (ops := plans.get(op)):
            return None
        for new in ops:
            new.substitute(replaced)
            builder.add(new)
        return ops[-1].results

    replaced: dict[Value, Value] = {}
    rewrite(kernel.body, replace, replaced)
    merge_duplicates(kernel)


def _is_candidate(op: Op) -> bool:
    if not isinstance(op, Gather | Scatter) or op.is_ordered:
        return False
    return op.offsets.type.size > 1 and op.base.dtype is global_pointer


class _Recognizer:
    def __init__(self, kernel: Kernel):
        self.kernel, self.flow = kernel, Flow(kernel.body)
        self.facts = Facts(kernel, self.flow)
        self.affines = Affines(self.facts, Ranges(kernel))
        self.aliasing = Aliasing(kernel, self.flow)

    def plan(self, op: Op) -> list[Op]:
        """The ops that take the place of `op`, the last of them the access. None if it stays."""
        assert isinstance(op, Gather | Scatter)
        builder, kind = Builder(location=op.location), "load" if isinstance(op, Gather) else "store"
        try:
            builder.add(self._access(op, builder))
        except Refusal as refusal:
            self.kernel.remark(op, f"this {kind} is a {op.name}, since {refusal}")
            return []
        self.kernel.remark(op, f"this {kind} moves a strided tile")
        return builder.ops

    def _access(self, op: Gather | Scatter, builder: Builder) -> Load | Store:
        (dtype, shape), offsets = moved_tile(op).type, self.affines[op.offsets]
        if any(size > 1 and axis not in offsets.moving_axes for axis, size in enumerate(shape)):
            raise Refusal("its offsets repeat along an axis")
        if offsets.may_jump and not self._is_small(op.base):
            raise Refusal("its 32-bit offsets may overflow, and its array may be that large")
        starts, extents = self._selected(op, builder)
        first, origin = self.affines.first(op.offsets), []
        for axis, start in enumerate(starts):
            skipped = builder.binary("mul", builder.cast(start, int64), offsets.steps[axis])
            first = builder.binary("add", first, skipped)
            origin.append(builder.binary("sub", builder.constant(0, int32), start))
            if constant_of(start) != 0:
                extents[axis] = builder.binary(
                    "max", builder.binary("sub", extents[axis], start), 0
                )
        distance = builder.binary("mul", first, dtype.itemsize)
        base = op.base if constant_of(distance) == 0 else builder.emit(Advance(op.base, distance))
        view = builder.emit(View(base, tuple(extents), offsets.steps, dtype))
        if isinstance(op, Scatter):
            return Store(view, tuple(origin), op.values, raw=op.raw)
        if (padding := 0 if op.mask is None else constant_of(op.fill)) is None:
            raise Refusal("what it gives for masked elements is not a constant")
        return Load(view, tuple(origin), shape, padding, raw=op.raw)

    def _is_small(self, base: Value) -> bool:
        """Whether the allocation is too small to hold elements on both sides of a jump of 2**32."""
        roots = self.aliasing.roots(base)
        return bool(roots) and all(root.is_small for root in roots)

    def _selected(self, op: Gather | Scatter, builder: Builder) -> tuple[list[Value], list[Value]]:
        """The positions in the tile where the access starts and ends, along each axis."""
        shape, bounds, conditions = op.offsets.shape, [], []
        for term, indices in conjuncts(op.mask):
            if self.affines.is_uniform(term):
                conditions.append(self.affines.first(term))
            elif bound := as_bound(term, indices, shape, self.affines):
                self._check_no_overflow(bound.position)
                bounds.append(bound)
            else:
                raise Refusal("its mask is not made of bounds on ranges")
        for axis, wrap in self.affines[op.offsets].wraps:
            self._check_wrap(op, axis, wrap)
            # Either way, the access ends where the gather's offsets stop rising.
            bounds.append(
                Bound(axis, wrap.result if wrap.is_remainder else wrap.position, wrap.limit)
            )

        zero = builder.constant(0, int32)
        starts, ends = [zero] * len(shape), [builder.constant(size, int32) for size in shape]
        for bound in bounds:
            axis, count = bound.axis, self._count(bound, shape[bound.axis], builder)
            if bound.is_lower:
                starts[axis] = builder.binary("max", starts[axis], count)
            else:
                is_first = constant_of(ends[axis]) == shape[axis]
                ends[axis] = count if is_first else builder.binary("min", ends[axis], count)
        for condition in conditions:
            # Any axis can make the view empty. A contiguous one would lose its known length.
            steps = self.affines[op.offsets].steps
            axis = max(range(len(shape)), key=lambda a: (shape[a] > 1, constant_of(steps[a]) != 1))
            ends[axis] = builder.emit(Select(condition, ends[axis], zero))
        return starts, ends

    def _count(self, bound: Bound, size: int, builder: Builder) -> Value:
        """How many of `size` elements are below the limit of `bound`, as an int32."""
        first, limit = self.affines.first(bound.position), self.affines.first(bound.limit)
        unsigned = DTYPES[f"uint{first.dtype.bitwidth}"]  # In which the distance cannot overflow.
        distance = builder.cast(builder.binary("sub", limit, first), unsigned)
        count = builder.cast(builder.binary("min", distance, size - bound.inclusive), int32)
        count = builder.binary("add", count, int(bound.inclusive))
        starts_within = builder.compare("le" if bound.inclusive else "lt", first, limit)
        return builder.emit(Select(starts_within, count, builder.constant(0, int32)))

    def _check_no_overflow(self, index: Value) -> None:
        """Refuse a bound whose index could overflow inside the tile, and so fall below it again."""
        if self.affines.may_overflow(index):
            raise Refusal("an index that it compares may overflow inside the tile")

    def _check_wrap(self, op: Gather | Scatter, axis: int, wrap: Wrap) -> None:
        if isinstance(op, Scatter):
            raise Refusal("its index wraps round")
        if wrap.is_remainder and not counts_up_from_zero(wrap.position, self.kernel, self.flow):
            raise Refusal("it takes the remainder of an index that may be negative")
        self._check_no_overflow(wrap.position)
        check_unseen(op.result, axis, wrap, self.flow, self.affines)
