"""Kernel launches that PyTorch understands, and that `torch.compile` can put in a graph."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._dynamo.comptime import comptime
from torch._dynamo.guards import GuardBuilder, install_guard

from tilekit.errors import TileError
from tilekit.interop import stored_calls, templates
from tilekit.interop.graphs import (
    Choosing,
    Registry,
    Tuned,
    check_kernel,
    compile_for_stand_ins,
    stand_in,
)
from tilekit.interop.torch_aliases import Family, declare_aliases, reunited
from tilekit.ir.types import DTYPES, DType
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launchable import Grid, Launchable, by_id
from tilekit.tiles.kernel import refuse_arguments
from tilekit.usage_errors import UsageTypeError

__all__ = ["launch"]

_GUESS_FOR_UNKNOWN_SIZES = 16
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_CARRIED = (torch.Tensor, *_NUMBERS, str, enum.Enum, DType, torch.dtype, FunctionType, type)
# Dynamo puts strings in a graph, but not functions or our dtypes, so those travel by name.
_PREFIX = "\0constant "
_named: dict[str, Any] = {_PREFIX + name: dtype for name, dtype in DTYPES.items()}


class _Call(NamedTuple):
    kernel: Launchable | Choosing
    template: Any
    order: list[int]  # For each slot, the position of its part among the operator's operands.
    boxed: tuple[int, ...]  # The slots of the floats that travel in tensors.
    families: tuple[Family, ...]


_calls: Registry[_Call] = Registry("save it with torch.export, which stores its kernels")


def launch(grid: Grid, kernel: Launchable | Tuned, args: Sequence[Any]) -> None:
    """Launch on the current stream, through an operator that declares which tensors it writes.

    That lets `torch.export` order the launch among other operations. Under `torch.compile`,
    `kernel[grid](...)` does the same.
    """
    if not isinstance(args, (tuple, list)):
        refuse_arguments(args)
    launch_in_graph(kernel if isinstance(kernel, Tuned) else check_kernel(kernel), grid, args, {})


def fits_in_graph(value: Any) -> bool:
    """Whether the operator can carry an argument."""
    if type(value) in (tuple, list):
        return all([fits_in_graph(item) for item in value])
    return value is None or isinstance(value, _CARRIED)


def launch_in_graph(kernel: Any, grid: Grid, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Dynamo traces this. A tuned kernel chooses when the graph runs, so it has several grids."""
    if not callable(grid):
        grids = [grid]
    elif isinstance(kernel, Tuned):
        grids = [grid(named) for _, named in kernel.variants(kernel.bind(*args, **kwargs))]
    else:
        grids = [grid(dict(zip(kernel.parameters, kernel.bind(*args, **kwargs))))]
    keywords = {name: by_name(value) for name, value in kwargs.items()}
    _launch_by_id(id(kernel), grids, by_name(tuple(args)), keywords)


def by_name(value: Any) -> Any:
    if type(value) is tuple:
        return tuple([by_name(item) for item in value])
    if isinstance(value, (FunctionType, type)):  # Such as `np.float16`.
        comptime(_guard_identity)
        return _name_function(value)
    return _PREFIX + value.name if isinstance(value, DType) else value


def _guard_identity(context: Any) -> None:
    """Torch 2.11 guards only a function's code, so another closure would reuse this one's graph."""
    variable = context.get_local("value")._i_will_not_complain_if_bc_breaks_VariableTracker()
    if variable.source is not None:
        install_guard(variable.source.make_guard(GuardBuilder.ID_MATCH))


@torch.compiler.assume_constant_result
def _name_function(function: Callable[..., Any]) -> str:
    _named[name := f"{_PREFIX}{id(function)}"] = function
    return name


def admit(leaf: Any) -> Any:
    """Undo `by_name`, and refuse arrays that the operator cannot carry."""
    if isinstance(leaf, str):
        return _named.get(leaf, leaf)
    if isinstance(leaf, torch.SymBool):  # It has only two values, so each gets a graph.
        return bool(leaf)
    is_array = hasattr(leaf, "shape") and not isinstance(leaf, type | np.generic | np.dtype)
    if is_array and not isinstance(leaf, torch.Tensor):
        message = f"this launch takes tensors, not {type(leaf).__name__}"
        raise UsageTypeError(message, hint="use torch.as_tensor, or kernel[grid](...)")
    return leaf


def _extents(grid: Any) -> list[Any]:
    extents = list(grid) if isinstance(grid, tuple | list) else [grid]
    if len(extents) <= 3 and any(isinstance(extent, torch.SymInt) for extent in extents):
        # Checking symbolic extents would specialize the graph on their values.
        return [*extents, 1, 1][:3]
    return list(Configuration.parse(grid).grid)


@torch.compiler.allow_in_graph
def _launch_by_id(
    kernel_id: int, grids: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """The launch, hidden from Dynamo, which calls it with fake tensors and symbolic numbers."""
    kernel = by_id[kernel_id]
    kwargs = {name: templates.map_leaves(admit, value) for name, value in kwargs.items()}
    bound = kernel.bind(*templates.map_leaves(admit, args), **kwargs)
    args = tuple(
        templates.map_leaves(specialize, argument) if rule.has_constant else argument
        for argument, rule in zip(bound, kernel.rules)
    )
    template, _ = _taken_apart(args)

    def inspect(parts: Sequence[Any], examples: Sequence[Any]) -> tuple[object, set[ArrayView]]:
        return _compile_variants(kernel, templates.fill(template, examples))

    record(kernel, grids, args, inspect)


def _taken_apart(args: Sequence[Any]) -> tuple[Any, list[Any]]:
    return templates.take_out(args, lambda leaf: _kind_of(leaf) is not None)


def record(
    kernel: Launchable | Choosing,
    grids: list[Any],
    args: Sequence[Any],
    inspect: Callable[[Sequence[Any], Sequence[Any]], tuple[object, set[ArrayView]]],
) -> None:
    """Call the operator for a launch.

    `inspect` gets the tensors and numbers in `args`, and a concrete example of each. It gives a
    description of the kernel's code, and the examples that the code may write.
    """
    template, parts = _taken_apart(args)
    examples = [_example(n, part) for n, part in enumerate(parts)]
    code, written_views = inspect(parts, examples)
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
    (_operator if written else _effect_operator)(
        _calls.number(key, call, (code, *key[1:])),
        [extent for grid in grids for extent in _extents(grid)],
        *([parts[n] for n in group] for group in groups.values()),
        stored_calls.store(call) if torch.compiler.is_exporting() else "",
    )


def _compile_variants(kernel: Any, args: Sequence[Any]) -> tuple[list[str], set[ArrayView]]:
    """The IR of each kernel that the launch may run, and the stand-ins that any may write."""
    variants = [(kernel, args)]
    if isinstance(kernel, Tuned):
        variants = [(each, tuple(named.values())) for each, named in kernel.variants(args)]
    tile_ir, written, errors = [], set[ArrayView](), []
    for variant in variants:
        try:
            compiled, views = compile_for_stand_ins(*variant)
        except TileError as error:  # Tuning skips such a configuration too.
            errors.append(error)
        else:
            tile_ir.append(compiled.tile_ir)
            written.update(views)
    if not tile_ir:
        raise errors[0]
    return tile_ir, written


def _run(
    number: int,
    grids: Sequence[int],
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
        args = templates.fill(call.template, parts)
        choices = [tuple(grids[n : n + 3]) for n in range(0, len(grids), 3)]
        if isinstance(call.kernel, Choosing) and len(choices) > 1:
            call.kernel.dispatch_among(choices, args)
        else:
            call.kernel.dispatch_bound(None, (choices[0],), args)


_operator = torch.library.custom_op("tilekit::launch", _run, mutates_args=["written"])
# A kernel that writes no tensor prints, asserts or writes a variable, and must not be dropped.
_effect_operator = torch.library.custom_op("tilekit::launch_for_effect", _run, mutates_args=[])
_effect_operator.register_fake(lambda *operands: None)
torch.fx.node.has_side_effect(torch.ops.tilekit.launch_for_effect.default)


def _kind_of(leaf: Any) -> str | None:
    """Which of the operator's lists carries `leaf`, if any does."""
    if isinstance(leaf, torch.Tensor):
        return "tensor"
    if type(leaf) in (int, torch.SymInt):
        return "int"
    return "float" if type(leaf) in (float, torch.SymFloat) else None


def specialize(leaf: Any) -> Any:
    """Specialize the graph on the present value of a symbolic number."""
    if isinstance(leaf, torch.SymInt):
        return int(leaf)
    return float(leaf) if isinstance(leaf, torch.SymFloat) else leaf


def _example(number: int, part: Any) -> Any:
    """A concrete argument to compile for, in place of the fake or symbolic `part`."""
    if not isinstance(part, torch.Tensor):
        return likely_value(part)
    shape, strides = (tuple(map(likely_value, sizes)) for sizes in (part.shape, part.stride()))
    return stand_in(number, part.dtype, shape, strides, likely_value(part.storage_offset()))


def likely_value(number: Any) -> Any:
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    return _GUESS_FOR_UNKNOWN_SIZES if number.node.hint is None else number.node.hint
