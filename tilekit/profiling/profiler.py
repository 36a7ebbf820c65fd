"""Runs a kernel three ways: as it is, with counters, and with probes."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tilekit.arch import WARP
from tilekit.ir.ops.probes import EVENT_BYTES
from tilekit.profiling import peaks, probing, work
from tilekit.profiling.report import Profile, Usage, source_lines
from tilekit.profiling.resources import resources_of
from tilekit.profiling.timeline import Timeline
from tilekit.programs.build import Build, Code
from tilekit.programs.compile import Lowered
from tilekit.runtime.dispatcher import Dispatcher
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.output.capture import capture_prints
from tilekit.tune.autotuner import AutotunedKernel
from tilekit.tune.bench import Bench
from tilekit.usage_errors import UsageTypeError, UsageValueError

_TIMED_RUNS = 15
# How many blocks are sampled, and how many events each warp has room for. A kernel that fills one
# log is run again with the next.
_LOGS = ((32, 1 << 10), (8, 1 << 14), (1, 1 << 19))


def profile(
    kernel: Dispatcher | AutotunedKernel, grid: Any, args: Sequence[Any], /, **kwargs: Any
) -> Profile:
    """Measure a launch: its time, its use of the GPU, and each source line's share of the time.

    The kernel runs several times, on copies of the arrays that it writes, so `args` stay as they
    are. For a thread kernel, `grid` is `(blocks, threads)` or `(blocks, threads, shared_bytes)`.
    Keywords are further arguments of the kernel.
    """
    if not isinstance(kernel, Dispatcher | AutotunedKernel):
        hint = "pass a function that @kernel, @autotune or @simt.jit decorates"
        raise UsageTypeError(f"profile() cannot measure {kernel!r}", hint=hint)
    if not isinstance(args, tuple | list):
        raise UsageTypeError(f"the arguments must be in a tuple, not in a {type(args).__name__}")
    bound = kernel.bind(*args, **kwargs)
    with capture_prints():  # Nobody wants the output of twenty launches.
        if isinstance(kernel, AutotunedKernel):
            kernel, bound = kernel.best_variant(grid, bound)
        grid = grid(dict(zip(kernel.parameters, bound))) if callable(grid) else grid
        return _Profiler(kernel, _configuration(kernel, grid), bound).run()


def _configuration(kernel: Dispatcher, grid: Any) -> Configuration:
    if kernel.dialect.language.model == "tile":
        configuration = Configuration.parse(grid)
    elif isinstance(grid, tuple | list) and len(grid) in (2, 3):
        configuration = Configuration.parse(grid[0], False, *grid[1:])
    else:
        raise UsageTypeError(f"a thread kernel's grid is (blocks, threads), not {grid!r}")
    if 0 in configuration.grid:
        raise UsageValueError(f"the grid {grid!r} has no blocks, so there is nothing to measure")
    return configuration


class _Profiler:
    def __init__(self, kernel: Dispatcher, configuration: Configuration, args: Sequence[Any]):
        self.compiled = kernel.compile_bound(args)
        self.configuration, self.args = configuration, args

    def run(self) -> Profile:
        code = self.compiled.code
        with self._bench(code) as bench:
            device, microseconds = bench.site.device, _median_time(bench)
            resources = resources_of(self.compiled, bench.site.executable, self.configuration)
        memory, arithmetic = self._usage(self._count_work(), device, microseconds)
        timeline, probed_microseconds = self._probe(resources.threads)
        return Profile(
            name=self.compiled.name,
            device=device.name if device else None,
            microseconds=microseconds,
            probed_microseconds=probed_microseconds,
            memory=memory,
            arithmetic=arithmetic,
            resources=resources,
            source=source_lines(code.traced(), code.lowered().remarks, timeline.shares()),
            timeline=timeline,
            cycles_per_second=peaks.cycles_per_second(device) if device else 1e9,
        )

    def _bench(self, code: Code) -> AbstractContextManager[Bench]:
        own = code is self.compiled.code
        compiled = self.compiled if own else self.compiled.with_code(code)
        return Bench.open(compiled, self.configuration, self.args, None)

    def _count_work(self) -> work.Work:
        kernel = self.compiled.code.traced().copy()
        stretches, total = work.place_counters(kernel), work.Work()
        with self._bench(Build(kernel, self.compiled.target.arch)) as bench:
            counts = _run_once(bench, work.COUNTERS, np.zeros((len(stretches), work.SHARDS), "i8"))
        for stretch, count in zip(stretches, counts.sum(axis=1).tolist()):
            total.update({kind: count * amount for kind, amount in stretch.items()})
        return total

    def _usage(
        self, done: work.Work, device: Device | None, microseconds: float
    ) -> tuple[Usage, Usage]:
        sizes: Counter[str] = Counter()
        for path, view in self.compiled.read_arguments(self.args).views():
            sizes[path] += view.byte_range[1] - view.byte_range[0]
        # What is read again and again comes from the caches, so an array counts at most once.
        traffic = {kind: n for kind, n in done.items() if isinstance(kind, work.Traffic)}
        moved = sum(min(n, sizes.get(kind.argument, n)) for kind, n in traffic.items())
        operations = {kind: n for kind, n in done.items() if isinstance(kind, work.Arithmetic)}
        if any(kind.in_product for kind in operations):  # By convention, the rest is not counted.
            operations = {kind: n for kind, n in operations.items() if kind.in_product}
        if device is None:
            return Usage(moved), Usage(sum(operations.values()))
        seconds = microseconds / 1e6
        least = sum(n / peaks.operations_per_second(device, k) for k, n in operations.items())
        memory = Usage(moved, moved / seconds / peaks.bytes_per_second(device))
        return memory, Usage(sum(operations.values()), least / seconds)

    def _probe(self, threads: int) -> tuple[Timeline, float]:
        original, target = self.compiled.code, self.compiled.target
        lowered = Lowered(original.traced(), target.arch)
        sites = probing.place_probes(lowered.kernel)
        code = Code(original.name, original.tile_ir, [lowered.compile(target.backend)])
        code.variables = original.variables
        with self._bench(code) as bench:
            for samples, capacity in _LOGS:
                bench.values |= {probing.SAMPLES: samples, probing.CAPACITY: capacity}
                shape = samples, math.ceil(threads / WARP), capacity, EVENT_BYTES // 4
                timeline = Timeline(_run_once(bench, probing.LOG, np.zeros(shape, "u4")), sites)
                if timeline.is_complete:
                    break
            return timeline, _median_time(bench)


def _median_time(bench: Bench) -> float:
    return statistics.median(bench.microseconds(_TIMED_RUNS if bench.site.on_gpu else 1))


def _run_once(bench: Bench, parameter: str, contents: np.ndarray) -> np.ndarray:
    """Run with `parameter` pointing to a copy of `contents`, and give what that then holds."""
    site = bench.site
    address = bench.values[parameter] = site.allocate(max(contents.nbytes, 1))
    site.write(address, contents.tobytes())
    bench.run_once()
    written = site.read(address, contents.nbytes)
    return np.frombuffer(written, contents.dtype).reshape(contents.shape)
