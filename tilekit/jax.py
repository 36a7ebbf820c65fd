"""Kernels inside JAX programs, on XLA's own buffers and stream."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from tilekit.interop import templates
from tilekit.interop.graphs import Registry, check_kernel, compile_for_stand_ins, stand_in
from tilekit.interop.xla_ffi import make_handler
from tilekit.programs.target import CUDA
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.arguments.masks import unmasked_array
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.gpu.streams import device_of_stream
from tilekit.runtime.launch.configuration import Configuration, Dim3
from tilekit.runtime.launch.general import needs_only_the_driver
from tilekit.runtime.launch.gpu_site import DeviceSite
from tilekit.runtime.launchable import Extents, Launchable
from tilekit.signature.dtypes import find_dtype, numpy_type
from tilekit.tiles.kernel import refuse_arguments
from tilekit.usage_errors import UsageTypeError, UsageValueError

if TYPE_CHECKING:
    from tilekit.interop.xla_replay import NativeHandler

__all__ = ["InputOutput", "OutputPlaceholder", "cutile_call"]

_TARGET_NAME = "tilekit_launch"


@dataclass
class OutputPlaceholder:
    """An array that JAX allocates, the kernel writes, and `cutile_call` returns."""

    shape: tuple[int, ...]
    dtype: Any


@dataclass
class InputOutput:
    """An array that the kernel updates. `cutile_call` returns its new value."""

    array: jax.Array


class _Call(NamedTuple):
    compiled: CompiledKernel
    grid: Dim3
    template: Any
    views: list[tuple[int, ArrayView]]  # For each slot, the position of XLA's buffer and its shape.


_calls: Registry[_Call] = Registry("trace the function in the process that runs it")


def cutile_call(grid: Extents, kernel: Launchable, args: Sequence[Any]) -> Any:
    """Launch `kernel` as a step of a JAX computation, under `jax.jit` or not.

    Args:
        grid: An int, or up to three.
        kernel: A kernel or a compiled kernel.
        args: The kernel's arguments. It may read a JAX array, and write an `OutputPlaceholder` or
            an `InputOutput`. Numbers must be static. Tuples and lists may hold any of these.

    Returns:
        The one output, or a tuple of the outputs in the order of `args`.
    """
    if not isinstance(args, tuple | list):
        refuse_arguments(args)
    kernel, grid = check_kernel(kernel), Configuration.parse(grid).grid
    template, operands = templates.take_out(kernel.bind(*args), _is_operand)
    types = [_type_of(operand) for operand in operands]
    views = [stand_in(n, type.dtype, type.shape) for n, type in enumerate(types)]
    compiled, written = compile_for_stand_ins(kernel, templates.fill(template, views))

    inputs = [n for n, each in enumerate(operands) if not isinstance(each, OutputPlaceholder)]
    outputs = [n for n, x in enumerate(operands) if isinstance(x, OutputPlaceholder | InputOutput)]
    for n in inputs:
        if views[n] in written and n not in outputs:
            message = f"the kernel writes to {written[views[n]]!r}, but JAX arrays are immutable"
            raise UsageValueError(message, hint="pass InputOutput(array) or an OutputPlaceholder")

    buffer_of = {n: position for position, n in enumerate(inputs + outputs)}
    call = _Call(compiled, grid, template, [(buffer_of[n], view) for n, view in enumerate(views)])
    key = compiled, grid, templates.identity(template), *map(tuple, (types, inputs, outputs))
    number = _calls.number(key, call, (compiled.tile_ir, *key[1:]))
    if compiled.target.backend == CUDA:
        _gpu_handler()
    arrays = [_array_of(operands[n]) for n in inputs]
    results = jax.ffi.ffi_call(
        _TARGET_NAME,
        [types[n] for n in outputs],
        has_side_effect=not outputs,  # A kernel that only prints must not be dropped.
        vmap_method="sequential",
        input_output_aliases={inputs.index(n): outputs.index(n) for n in outputs if n in inputs},
    )(*arrays, call=np.int64(number))
    if jax.sharding.get_abstract_mesh().manual_axes:
        # In `shard_map`, JAX would take the results to be the same on every device.
        varying = {axis for x in arrays for axis in jax.typeof(x).manual_axis_type.varying}
        results = jax.lax.pcast(results, tuple(varying), to="varying")
    return results[0] if len(results) == 1 else tuple(results)


def _is_operand(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | OutputPlaceholder | InputOutput)


def _array_of(operand: Any) -> jax.Array:
    array = operand.array if isinstance(operand, InputOutput) else operand
    return jax.numpy.asarray(unmasked_array(array) if isinstance(array, np.ndarray) else array)


def _type_of(operand: Any) -> jax.ShapeDtypeStruct:
    array = operand.array if isinstance(operand, InputOutput) else operand
    try:
        extents = array.shape if isinstance(array.shape, Iterable) else [array.shape]
        shape = tuple(map(operator.index, extents))
    except (AttributeError, TypeError):
        raise UsageTypeError(f"{operand!r} does not have a shape of fixed integers") from None
    element = find_dtype(array.dtype)
    if (dtype := array.dtype if element is None else numpy_type(element)) is None:
        raise UsageTypeError(f"JAX has no arrays of dtype {array.dtype}")
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))


def _execute(number: int, addresses: list[int], stream: int | None) -> None:
    compiled, grid, template, placed = _calls[number]
    ordinal = None if stream is None else device_of_stream(stream).ordinal
    views = [dataclasses.replace(v, pointer=addresses[n], device=ordinal) for n, v in placed]
    arguments = compiled.read_arguments(templates.fill(template, views), stream)
    site = compiled.launch_once(arguments, Configuration(grid), stream)
    if isinstance(site, DeviceSite) and not arguments.lists and needs_only_the_driver(site):
        positions = {view: position for view, (position, _) in zip(views, placed)}
        buffers = {path: positions[view] for path, view in arguments.arrays.items()}
        _gpu_handler().record(number, site, buffers)


@functools.cache
def _gpu_handler() -> NativeHandler:
    from tilekit.interop.xla_replay import NativeHandler

    handler = NativeHandler(make_handler(_execute, on_gpu=True))
    jax.ffi.register_ffi_target(_TARGET_NAME, jax.ffi.pycapsule(handler.function), platform="CUDA")
    return handler


_CPU_HANDLER = make_handler(_execute, on_gpu=False)
jax.ffi.register_ffi_target(_TARGET_NAME, jax.ffi.pycapsule(_CPU_HANDLER), platform="cpu")
