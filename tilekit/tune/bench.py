"""Times a compiled kernel on its own, without touching the caller's arrays."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from tilekit.runtime.arguments.array_view import ArrayView, overlapping_runs
from tilekit.runtime.arguments.reading import Arguments
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.gpu import driver
from tilekit.runtime.launch import general as launch
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.launch.site import Site
from tilekit.usage_errors import LaunchError

ALIGNMENT = 256  # A copy of an array keeps its address modulo this, so the same code fits it.
# The L2 flush is repeated to keep the GPU busy while Python queues the launch, so that the time to
# queue it is not measured.
_FLUSH_PASSES = 6


class Span(NamedTuple):
    """The bytes that hold some overlapping arrays, at the place where the kernel runs."""

    views: list[ArrayView]
    address: int
    size: int


class Bench:
    """A kernel set up to run many times. It writes to copies, which each run starts afresh."""

    def __init__(self, site: Site, arguments: Arguments, configuration: Configuration):
        self.site, self._configuration = site, configuration
        views = arguments.distinct_views()
        addresses = dict(site.place(views))
        self.spans = [_span(run, addresses[run[0]]) for run in overlapping_runs(views)]
        written = set(launch.written_views(site.executable.program, arguments))
        self._copies: list[tuple[int, Span]] = []
        for span in self.spans:
            if span.size and written.intersection(span.views):
                room = site.allocate(span.size + ALIGNMENT)
                copy = room + (span.address - room) % ALIGNMENT
                self._copies.append((copy, span))
                addresses |= {view: addresses[view] + copy - span.address for view in span.views}
        self.values = launch.parameter_values(arguments, addresses, site)  # By parameter name.

    @staticmethod
    @contextmanager
    def open(
        compiled: CompiledKernel,
        configuration: Configuration,
        args: Sequence[Any],
        stream: int | None,
    ) -> Iterator[Bench]:
        arguments = compiled.read_arguments(args, stream)
        device = launch.choose_device(arguments, stream)
        with launch.open_site(compiled.loaded, arguments, device, stream) as site:
            if site.in_graph_capture():
                message = "a kernel cannot be tuned while a CUDA graph is being captured"
                raise LaunchError(message, hint="launch it once before the capture")
            with _restoring_variables(site):
                yield Bench(site, arguments, configuration)

    def microseconds(self, runs: int, flush_l2: bool = True) -> list[float]:
        if 0 in self._configuration.grid:
            return [0.0] * runs
        with launch.watching_output(self.site.executable.program, self.site):
            if self.site.on_gpu:
                return self._time_on_gpu(runs + 1, flush_l2)[1:]
            return [self._time_on_host() for _ in range(runs)]

    def run_once(self) -> None:
        with launch.watching_output(self.site.executable.program, self.site):
            self._refresh()
            self._start()

    def _time_on_host(self) -> float:
        self._refresh()
        start = time.perf_counter()
        self._start()
        return 1e6 * (time.perf_counter() - start)

    def _time_on_gpu(self, runs: int, flush_l2: bool) -> list[float]:
        site, stream = self.site, self.site.stream
        assert site.device is not None
        flush_bytes = 2 * site.device.attribute("L2_CACHE_SIZE")
        flushed = site.allocate(flush_bytes)
        with ExitStack() as cleanup:
            events = [
                (driver.timing_event(cleanup), driver.timing_event(cleanup)) for _ in range(runs)
            ]
            for start, end in events:
                self._refresh()
                for _ in range(_FLUSH_PASSES):
                    driver.call("cuMemsetD8Async", flushed, 0, flush_bytes, stream)
                if not flush_l2:  # Bring the kernel's data back into the cache.
                    self._start()
                    self._refresh()
                driver.call("cuEventRecord", start, stream)
                self._start()
                driver.call("cuEventRecord", end, stream)
            site.synchronize()
            return [1e3 * driver.elapsed_milliseconds(start, end) for start, end in events]

    def _refresh(self) -> None:
        for copy, span in self._copies:
            if self.site.on_gpu:
                driver.call("cuMemcpyDtoDAsync", copy, span.address, span.size, self.site.stream)
            else:
                ctypes.memmove(copy, span.address, span.size)

    def _start(self) -> None:
        self.site.start(self._configuration, self.values)


@contextmanager
def _restoring_variables(site: Site) -> Iterator[None]:
    """Undo the kernel's writes to device variables, which unlike arrays cannot be copied aside."""
    saved = {
        address: site.read(address, variable.nbytes)
        for variable, address in site.executable.variables.items()
        if variable.space != "constant"
    }
    try:
        yield
    finally:
        for address, contents in saved.items():
            site.write(address, contents)


def _span(run: list[ArrayView], address_of_first: int) -> Span:
    low, high = run[0].byte_range[0], max(view.byte_range[1] for view in run)
    return Span(run, address_of_first - (run[0].pointer - low), high - low)
