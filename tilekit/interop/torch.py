"""Kernel launches that PyTorch understands, and that `torch.compile` can put in a graph."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch

from tilekit.interop import stored_calls, templates
from tilekit.interop.graphs import Registry, check_kernel, compile_for_stand_ins, stand_in
from tilekit.interop.torch_aliases import Family, declare_aliases, reunited
from tilekit.ir.types import DTYPES, DType
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launchable import Grid, Launchable, by_id
from tilekit.tiles.kernel import refuse_arguments
from tilekit.usage_errors import UsageTypeError

__all__ = ["launch"]

_GUESS_FOR_UNKNOWN_SIZES = 16
# Dynamo puts strings in a graph, but not our dtypes, which therefore travel under these names.
_DTYPE_PREFIX = "\0dtype "
_DTYPE_OF = {_DTYPE_PREFIX + name: dtype for name, dtype in DTYPES.items()}


class _Call(NamedTuple):
    kernel: Launchable
    template: Any
    order: list[int]  # For each slot, the position of its part among the operator's operands.
    boxed: tuple[int, ...]  # The slots of the floats that travel in tensors.
    families: tuple[Family, ...]


_calls: Registry[_Call] = Registry("save it with torch.export, which stores its kernels")


def launch(grid: Grid, kernel: Launchable, args: Sequence[Any]) -> None:
    """Launch on the current stream, through an operator that declares which tensors it writes.

    That lets `torch.compile(fullgraph=True)` and `torch.export` order the launch among other
    operations.
    """
    check_kernel(kernel)
    if not isinstance(args, (tuple, list)):
        refuse_arguments(args)
    if callable(grid):
        grid = grid(dict(zip(kernel.parameters, kernel.bind(*args))))
    _launch_by_id(id(kernel), grid, _name_dtypes(tuple(args)))


def _name_dtypes(value: Any) -> Any:
    if type(value) is tuple:
        return tuple([_name_dtypes(item) for item in value])
    return _DTYPE_PREFIX + value.name if isinstance(value, DType) else value


def _admit(leaf: Any) -> Any:
    """Undo `_name_dtypes`, and refuse arrays that the operator cannot carry."""
    if isinstance(leaf, str):
        return _DTYPE_OF.get(leaf, leaf)
    is_array = hasattr(leaf, "shape") and not isinstance(leaf, type | np.generic | np.dtype)
    if is_array and not isinstance(leaf, torch.Tensor):
        message = f"this launch takes tensors, not {type(leaf).__name__}"
        raise UsageTypeError(message, hint="use torch.as_tensor, or kernel[grid](...)")
    return leaf


def _extents(grid: Any) -> list[Any]:
    extents = list(grid) if isinstance(grid, tuple | list) else [grid]
    if any(isinstance(extent, torch.SymInt) for extent in extents):
        return extents  # Checking symbolic extents would specialize the graph on their values.
    return list(Configuration.parse(grid).grid)


@torch.compiler.allow_in_graph
def _launch_by_id(kernel_id: int, grid: Any, args: tuple[Any, ...]) -> None:
    """The launch, hidden from Dynamo, which calls it with fake tensors and symbolic numbers."""
    kernel = check_kernel(by_id[kernel_id])
    args = tuple(
        templates.map_leaves(_specialize, argument) if rule.has_constant else argument
        for argument, rule in zip(kernel.bind(*templates.map_leaves(_admit, args)), kernel.rules)
    )
    template, parts = templates.take_out(args, lambda leaf: _kind_of(leaf) is not None)
    examples = [_example(n, part) for n, part in enumerate(parts)]
    compiled, written_views = compile_for_stand_ins(kernel, templates.fill(template, examples))
    written = {n for n, example in enumerate(examples) if example in written_views}
    families = declare_aliases(parts, written)
    symbolic = [n for n, part in enumerate(parts) if isinstance(part, torch.SymFloat)]
    for n in symbolic:
        # Dynamo specializes a graph on each value of a float, unless the float is used only in
        # tensor arithmetic. So it is passed in a tensor.
        parts[n] = torch.ones((), dtype=torch.float64, device="cpu") * parts[n]

    groups: dict[str | None, list[int]] = {"written": [], "tensor": [], "int": [], "float": []}
    for n, part in enumerate(parts):
        groups["written" if n in written else _kind_of(part)].append(n)
    operand_order = [n for group in groups.values() for n in group]
    order = [operand_order.index(n) for n in range(len(parts))]
    call = _Call(kernel, template, order, tuple(symbolic), families)
    key = kernel, templates.identity(template), tuple(order), call.boxed, families
    _operator(
        _calls.number(key, call, (compiled.tile_ir, *key[1:])),
        _extents(grid),
        *([parts[n] for n in group] for group in groups.values()),
        stored_calls.store(call) if torch.compiler.is_exporting() else "",
    )


@torch.library.custom_op("tilekit::launch", mutates_args=["written"])
def _operator(
    number: int,
    grid: Sequence[int],
    written: Sequence[torch.Tensor],
    read: Sequence[torch.Tensor],
    integers: Sequence[int],
    reals: Sequence[float],
    stored: str = "",
) -> None:
    call = stored_calls.load(stored) if stored else _calls[number]
    operands: list[Any] = [*written, *read, *integers, *reals]
    parts = [operands[n] for n in call.order]
    for n in call.boxed:
        parts[n] = parts[n].item()
    with ExitStack() as stack:
        for family in call.families:
            stack.enter_context(reunited(parts, family))
        call.kernel.dispatch_bound(None, (tuple(grid),), templates.fill(call.template, parts))


def _kind_of(leaf: Any) -> str | None:
    """Which of the operator's lists carries `leaf`, if any does."""
    if isinstance(leaf, torch.Tensor):
        return "tensor"
    if type(leaf) in (int, torch.SymInt):
        return "int"
    return "float" if type(leaf) in (float, torch.SymFloat) else None


def _specialize(leaf: Any) -> Any:
    """Specialize the graph on the present value of a symbolic number."""
    if isinstance(leaf, torch.SymInt):
        return int(leaf)
    return float(leaf) if isinstance(leaf, torch.SymFloat) else leaf


def _example(number: int, part: Any) -> Any:
    """A concrete argument to compile for, in place of the fake or symbolic `part`."""
    if not isinstance(part, torch.Tensor):
        return _likely_value(part)
    shape, strides = (tuple(map(_likely_value, sizes)) for sizes in (part.shape, part.stride()))
    return stand_in(number, part.dtype, shape, strides, _likely_value(part.storage_offset()))


def _likely_value(number: Any) -> Any:
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    return _GUESS_FOR_UNKNOWN_SIZES if number.node.hint is None else number.node.hint
