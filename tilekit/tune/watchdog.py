"""Tries a launch in a child process first, because only ending its process stops a hung kernel."""

from __future__ import annotations

import contextlib
import dataclasses
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from tilekit.errors import TileError
from tilekit.interop import templates
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.arguments.arrays import read_array
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.gpu import driver
from tilekit.runtime.launch.configuration import Configuration
from tilekit.tune.bench import ALIGNMENT, Bench
from tilekit.usage_errors import LaunchError


class _Trial(NamedTuple):
    compiled: CompiledKernel
    configuration: Configuration
    device: int | None
    template: Any
    memory: list[tuple[int, bytes]]  # Each span's first address in the parent, and its contents.
    arrays: list[tuple[int, ArrayView]]  # For each slot of the template, its span and its view.


def check_finishes(
    compiled: CompiledKernel,
    configuration: Configuration,
    args: Sequence[Any],
    stream: int | None,
    seconds: float,
) -> None:
    """Raise `TimeoutError` unless the launch, on copies of its arrays, ends within `seconds`."""
    args = templates.map_leaves(lambda leaf: read_array(leaf, stream) or leaf, tuple(args))
    with Bench.open(compiled, configuration, args, stream) as bench:
        site, spans = bench.site, bench.spans
        memory = [(s.views[0].byte_range[0], site.read(s.address, s.size)) for s in spans]
    span_of = {view: n for n, span in enumerate(spans) for view in span.views}
    template, views = templates.take_out(args, lambda leaf: isinstance(leaf, ArrayView))
    arrays = [(span_of[v], ArrayView(v.pointer, v.dtype, v.shape, v.strides)) for v in views]
    device = site.device.ordinal if site.device else None
    _supervise(_Trial(compiled, configuration, device, template, memory, arrays), seconds)


def _supervise(trial: _Trial, seconds: float) -> None:
    import cloudpickle

    # A child of `multiprocessing` would run the user's script again, unless that has a guard.
    ours, theirs = multiprocessing.Pipe()
    child = subprocess.Popen(
        [sys.executable, "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        pass_fds=[theirs.fileno()],
        stdout=subprocess.DEVNULL,
    )
    theirs.close()
    with child, ours:
        try:
            ours.send_bytes(cloudpickle.dumps(trial))
            error = ours.recv()  # Starting Python and CUDA does not count against the limit.
            if error is None and not ours.poll(seconds):
                raise TimeoutError(f"the kernel was still running after {seconds} s")
            error = error or ours.recv()
        except (EOFError, ConnectionError):
            error = "the process died"
        finally:
            child.kill()
    if error:
        raise LaunchError(f"the kernel's trial run failed: {error}")


def serve(descriptor: int) -> None:
    """The child's side. It sends None when ready and again when done, or else an error's text."""
    parent = Connection(descriptor)
    trial: _Trial = parent.recv()
    args = templates.fill(trial.template, _rebuild_arrays(trial))
    try:
        with contextlib.ExitStack() as stack:
            if trial.device is not None:
                stack.enter_context(driver.device(trial.device).activated())
            bench = stack.enter_context(Bench.open(trial.compiled, trial.configuration, args, None))
            parent.send(None)
            bench.microseconds(1)
            parent.send(None)
    except TileError as error:
        parent.send(str(error))


def _rebuild_arrays(trial: _Trial) -> list[ArrayView]:
    """Host arrays with the contents, alignment and overlaps that the parent's have."""
    buffers, shifts = [], []
    for low, data in trial.memory:
        buffer = np.empty(len(data) + ALIGNMENT, np.uint8)
        start = (low - buffer.ctypes.data) % ALIGNMENT
        buffer[start : start + len(data)] = np.frombuffer(data, np.uint8)
        buffers.append(buffer)
        shifts.append(buffer.ctypes.data + start - low)
    return [
        dataclasses.replace(view, pointer=view.pointer + shifts[span], owner=buffers[span])
        for span, view in trial.arrays
    ]
