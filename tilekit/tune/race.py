"""Compiles candidates, and times them in turns until it is clear which is fastest."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from tilekit.programs.target import CUDA
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.dispatcher import Dispatcher
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch import general as launch
from tilekit.runtime.launch.configuration import Configuration
from tilekit.runtime.output.capture import capture_prints
from tilekit.tune.bench import Bench
from tilekit.tune.results import Measurement, TuningResult

T = TypeVar("T")

_RUNS_PER_TURN = {"cuda": 5, "cpu": 2}
_MOST_SAMPLES = 200
_MOST_MICROSECONDS = 100_000  # The most time to spend running one candidate.
_GOOD_RELATIVE_MARGIN, _GOOD_MARGIN_US = 0.01, 0.5
_Z_95 = statistics.NormalDist().inv_cdf(0.975)


@dataclass
class Candidate(Generic[T]):
    """One configuration of a launch."""

    config: T
    kernel: Dispatcher
    grid: Callable[[], Any]
    args: Callable[[], Sequence[Any]]  # Gives one for each parameter.
    error: Exception | None = None
    samples: list[float] = field(default_factory=list)
    compiled: CompiledKernel = field(init=False)
    configuration: Configuration = field(init=False)

    @contextmanager
    def may_fail(self) -> Iterator[None]:
        """A context in which an error rules out this candidate, and the search goes on."""
        try:
            yield
        except Exception as error:
            self.error = error

    def measurement(self) -> Measurement[T]:
        count = len(self.samples)
        return Measurement(
            config=self.config,
            mean_us=statistics.fmean(self.samples),
            num_samples=count,
            error_margin_us=_Z_95 * statistics.stdev(self.samples) / math.sqrt(count),
        )


def compile_all(candidates: Sequence[Candidate[T]], stream: int | None, quiet: bool) -> None:
    """Compile each candidate. The driver assembles one on a thread while Python does the next."""
    loads: list[tuple[Candidate[T], Future[None]]] = []
    with ThreadPoolExecutor() as pool:
        for candidate in _progress(candidates, "compiling", quiet):
            with candidate.may_fail():
                args, kernel = candidate.args(), candidate.kernel
                candidate.configuration = Configuration.parse(candidate.grid())
                candidate.compiled = kernel.compile_bound(args)
                if candidate.compiled.target.backend == CUDA:
                    device = launch.choose_device(kernel.read_arguments(args, stream), stream)
                    assert device is not None
                    loads.append((candidate, pool.submit(_load, candidate.compiled, device)))
    for candidate, load in loads:
        with candidate.may_fail():
            load.result()


def time_all(
    candidates: Sequence[Candidate[T]], stream: int | None, quiet: bool, flush_l2: bool = True
) -> None:
    """Time the candidates in rounds, to even out the GPU's clock. Clear losers drop out early."""
    running = working(candidates)
    while running:
        for candidate in _progress(running, "timing", quiet):
            compiled = candidate.compiled
            with (
                candidate.may_fail(),
                capture_prints(),  # The user asked for one launch's output, not for hundreds.
                Bench.open(compiled, candidate.configuration, candidate.args(), stream) as bench,
            ):
                runs = _RUNS_PER_TURN[compiled.target.backend]
                candidate.samples += bench.microseconds(runs, flush_l2)
        measured = [candidate.measurement() for candidate in working(candidates)]
        bar = min((each.mean_us + each.error_margin_us for each in measured), default=0.0)
        running = [each for each in working(running) if _needs_samples(each.measurement(), bar)]


def working(candidates: Sequence[Candidate[T]]) -> list[Candidate[T]]:
    return [candidate for candidate in candidates if candidate.error is None]


def summarize(candidates: Sequence[Candidate[T]]) -> TuningResult[T]:
    successes = tuple(candidate.measurement() for candidate in working(candidates))
    failures = tuple((c.config, type(c.error), str(c.error)) for c in candidates if c.error)
    best = min(successes, key=lambda measurement: measurement.mean_us)
    return TuningResult(best=best, successes=successes, failures=failures)


def _load(compiled: CompiledKernel, device: Device) -> None:
    with device.activated():
        compiled.loaded.executable(device)


def _needs_samples(so_far: Measurement[T], bar: float) -> bool:
    mean, margin, count = so_far.mean_us, so_far.error_margin_us, so_far.num_samples
    is_uncertain = margin > max(_GOOD_RELATIVE_MARGIN * mean, _GOOD_MARGIN_US)
    has_budget = count < _MOST_SAMPLES and count * mean < _MOST_MICROSECONDS
    return is_uncertain and has_budget and mean - margin < bar


def _progress(candidates: Sequence[Candidate[T]], phase: str, quiet: bool) -> Any:
    """Show a progress bar, on a terminal only."""
    from tqdm import tqdm

    return tqdm(candidates, desc=phase, unit="config", leave=False, disable=quiet or None)
