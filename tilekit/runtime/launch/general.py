"""The general launch path, which takes any arguments on any target."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from contextlib import AbstractContextManager

from tilekit.programs import dump
from tilekit.programs.program import Program
from tilekit.programs.target import CPU, CUDA
from tilekit.runtime import target
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.arguments.reading import Arguments
from tilekit.runtime.arguments.tensors import write_notifier
from tilekit.runtime.gpu import driver, streams
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launch.gpu_site import DeviceSite
from tilekit.runtime.launch.loaded import Loaded
from tilekit.runtime.launch.site import Site, pack_slots
from tilekit.runtime.output.watching import needs_watching, watched
from tilekit.signature.types import length_name
from tilekit.usage_errors import UsageOverflowError, UsageValueError


def choose_device(arguments: Arguments, stream: int | None) -> Device | None:
    """The GPU of the arrays, or else of the stream. None is the CPU target."""
    paths = {view.device: path for path, view in arguments.views() if view.device is not None}
    if not paths:
        return streams.device_of_stream(stream) if target.uses_gpu() else None
    if len(paths) > 1:
        places = " and ".join(f"{path!r} is on GPU {ordinal}" for ordinal, path in paths.items())
        raise UsageValueError(f"the arrays are on different devices: {places}")
    ((ordinal, path),) = paths.items()
    device = driver.device(ordinal)
    if not target.uses_gpu():
        message = f"argument {path!r} is on a GPU, but TILEKIT_TARGET selects the CPU target"
        raise UsageValueError(message, hint="pass host arrays")
    return device


def run(
    loaded: Loaded,
    arguments: Arguments,
    configuration: Configuration,
    device: Device | None,
    stream: int | None,
) -> Site | None:
    """Launch, and give the site where that happened. An empty grid launches nothing."""
    program = loaded.code.program(CUDA if device else CPU)
    written = written_views(program, arguments)
    if program.limits:
        _check_limits(program, arguments)
    if dump.wants("launch"):
        dump.show("launch", loaded.code.name, _describe(program, arguments, configuration))
    if 0 in configuration.grid:
        return None
    with open_site(loaded, arguments, device, stream) as site:
        addresses = site.place(arguments.distinct_views())
        values = parameter_values(arguments, addresses, site)
        if tensors := [view.tensor for view in written if view.tensor is not None]:
            write_notifier()(tensors)
        with watching_output(program, site):
            site.start(configuration, values)
        site.collect(written)
    for view in written:
        if view.write_back:
            view.write_back()
    return site


def needs_only_the_driver(site: DeviceSite) -> bool:
    """Whether nothing has to watch or report the launch that was made at `site`."""
    description = site.executable.program.output
    return (description is None or not needs_watching(description)) and not dump.wants("launch")


def can_replay(site: DeviceSite, arguments: Arguments) -> bool:
    """Whether the launch made at `site` took nothing but one call of the driver."""
    views = arguments.distinct_views()
    have_streams = bool(views) and all(view.current_stream for view in views)
    return have_streams and needs_only_the_driver(site)


def written_views(program: Program, arguments: Arguments) -> list[ArrayView]:
    """The arrays that the kernel may write, none of which may be read-only."""
    written = {view: path for path, view in arguments.views() if path in program.written}
    for view, path in written.items():
        if view.read_only:
            message = f"argument {path!r} is read-only, but the kernel writes to it"
            hint = "pass a writable copy, or with JAX use tilekit.jax.cutile_call"
            raise UsageValueError(message, hint=hint)
        if view.is_torn:
            message = (
                f"the kernel writes to argument {path!r}, whose bytes are also those of elements "
                "with another byte order or alignment"
            )
            raise UsageValueError(message, hint="pass a copy of one of the views")
    return list(written)


def _check_limits(program: Program, arguments: Arguments) -> None:
    for path, view in arguments.arrays.items():
        for name, number in view.parameters(path, address=0).items():
            if abs(number) > program.limits.get(name, abs(number)):
                raise UsageOverflowError(
                    f"argument {path!r} is too large for the kernel's view() or num_tiles(), whose "
                    f"count would overflow: {name} is {number}, and the limit is "
                    f"{program.limits[name]}",
                    hint="for view(), annotate the parameter with IndexedWithInt64",
                )


def open_site(
    loaded: Loaded, arguments: Arguments, device: Device | None, stream: int | None
) -> AbstractContextManager[Site]:
    """Load the code, and choose the stream: with none given, that of the first array's library."""
    if device is None:
        from tilekit.runtime.launch.host_site import HostSite

        target.note_cpu_fallback()
        return contextlib.nullcontext(HostSite(loaded.executable(None)))
    views = [view for _, view in arguments.views()]
    involved = [view.producer_stream for view in views if view.producer_stream is not None]
    if stream is None:
        queries = dict.fromkeys(view.current_stream for view in views)
        current = [streams.stream_handle(query(device.ordinal)) for query in queries if query]
        involved[:0] = [handle for handle in current if handle is not None]
    with device.activated():
        stream, others = streams.choose_stream(stream, involved)
    return DeviceSite.open(loaded, device, stream, others)


def parameter_values(
    arguments: Arguments, addresses: Mapping[ArrayView, int], site: Site
) -> dict[str, int]:
    """The bits of each parameter, with the arrays at `addresses`."""
    values = dict(arguments.scalars)
    for path, view in arguments.arrays.items():
        values |= view.parameters(path, addresses[view])
    for path, views in arguments.lists.items():
        table = b"".join(pack_slots([addresses[v], *v.shape, *v.strides]) for v in views)
        values[path], values[length_name(path)] = site.place_table(table), len(views)
    return values


def watching_output(program: Program, site: Site) -> AbstractContextManager[object]:
    if program.output is not None and (not site.on_gpu or needs_watching(program.output)):
        return watched(program.output, site)
    return contextlib.nullcontext()


def _describe(program: Program, arguments: Arguments, configuration: Configuration) -> str:
    block = configuration.block_for(program)
    shared_bytes = program.shared_bytes + configuration.shared_bytes
    lines = [f"{program.target} grid={configuration.grid} block={block} shared={shared_bytes}"]
    for path, view in arguments.views():
        place = "the host" if view.device is None else f"GPU {view.device}"
        layout = f"{view.dtype}{list(view.shape)} strides={view.strides}"
        lines.append(f"  {path}: {layout} at {view.pointer:#x} on {place}")
    return "\n".join(lines)
