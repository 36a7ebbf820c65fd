"""`parallel_for`, which makes a kernel of a closure."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

from tilekit.runtime.arguments.reading import Arguments
from tilekit.signature.types import ArgumentType, ArrayType, AxisFacts, GroupType
from tilekit.simt.captures import Template, split_captures
from tilekit.simt.kernels import ThreadKernel
from tilekit.simt.positions import grid
from tilekit.usage_errors import UsageTypeError


def parallel_for(
    start: SupportsIndex, stop: SupportsIndex, body: Callable[[Any], object], *, stream: Any = None
) -> None:
    """Run `body(i)` in a thread of its own for each `i` in `range(start, stop)`.

    `body` is written in the thread language. The arrays and numbers that it captures, as closure
    variables, globals or defaults, become the kernel's arguments. So neither a new value nor a new
    closure of the same code compiles again.
    """
    try:
        indices = range(start, stop)
    except TypeError:
        message = f"the bounds of parallel_for() must be integers, not {start!r} and {stop!r}"
        raise UsageTypeError(message) from None
    if not callable(body):
        raise UsageTypeError(f"the body of parallel_for() must be a function, not {body!r}")
    template, captured = split_captures(body)
    kernel, record = _kernel_for(template, tuple(captured))
    launch = kernel.forall(max(indices.stop - indices.start, 0), stream=stream)
    launch(indices.start, indices.stop, record(*captured.values()))


@functools.lru_cache(maxsize=256)
def _kernel_for(template: Template, names: tuple[str, ...]) -> tuple[ThreadKernel, type]:
    def parallel_for(start: Any, stop: Any, captured: Any) -> None:
        index = start + grid(1)
        if index < stop:
            template.rebuild(captured)(index)

    return _AnySizeKernel(parallel_for), dataclasses.make_dataclass("Captured", names, frozen=True)


class _AnySizeKernel(ThreadKernel):
    """A kernel that does not specialize on the sizes and addresses of its arrays."""

    def read_arguments(
        self, args: Sequence[Any], stream: int | None = None, specialize: bool = True
    ) -> Arguments:
        arguments = super().read_arguments(args, stream, specialize)
        arguments.signature = tuple(map(_for_any_size, arguments.signature))
        return arguments


def _for_any_size(type: ArgumentType) -> ArgumentType:
    if isinstance(type, GroupType):
        return type._replace(fields=tuple((key, _for_any_size(t)) for key, t in type.fields))
    if not isinstance(type, ArrayType):
        return type
    outer_strides = [AxisFacts() for _ in type.strides[:-1]]
    return type._replace(
        alignment=type.dtype.itemsize,
        extents=tuple(AxisFacts(minimum=0) for _ in type.extents),
        strides=(*outer_strides, *(AxisFacts(last.constant) for last in type.strides[-1:])),
    )
