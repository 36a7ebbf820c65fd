"""The device under test. Without a GPU the benchmark is a dry run on tiny inputs."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TypeVar

import torch

ON_GPU = torch.cuda.device_count() > 0
DEVICE = "cuda" if ON_GPU else "cpu"
# A flush also gives the host time to queue the next launch, so that none is timed while it waits.
_FLUSH_BYTES, _FLUSH_SECONDS = 256 << 20, 1e-4
_LEAST_LAUNCHES = 2
_HANG_SECONDS = 10

Launch = Callable[[], object]
_Span = tuple[torch.cuda.Event, torch.cuda.Event]
T = TypeVar("T")


def size(full: int, dry_run: int = 144) -> int:
    return full if ON_GPU else min(full, dry_run)


def multiprocessors() -> int:
    return torch.cuda.get_device_properties(0).multi_processor_count if ON_GPU else 2


def current_stream() -> torch.cuda.Stream | None:
    return torch.cuda.current_stream() if ON_GPU else None


def device_name() -> str:
    return torch.cuda.get_device_name() if ON_GPU else "CPU (a dry run: the figures mean nothing)"


def wait() -> None:
    """Wait for the GPU, but not for a kernel that hangs."""
    deadline = time.monotonic() + _HANG_SECONDS
    while ON_GPU and not torch.cuda.current_stream().query():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the kernel is still running after {_HANG_SECONDS} s")
        time.sleep(1e-4)


def host_seconds(launch: Launch, repeats: int = 1) -> float:
    """The mean time for which a launch holds up the host."""
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        launch()
    return (time.perf_counter() - start) / repeats


def release_memory() -> None:
    torch.cuda.empty_cache()


def take_turns(contenders: Mapping[str, T], turns: int) -> Iterator[tuple[str, T]]:
    """Each contender once a turn. The order rotates, so that none always follows the same one."""
    order = list(contenders.items())
    for _ in range(turns):
        yield from order
        order = order[1:] + order[:1]


def seconds_under_load(
    launches: Mapping[str, Launch], turns: int, turn_seconds: float
) -> dict[str, float]:
    """The median time of each launch on the device. They take turns, and the device never rests.

    The first round is not counted: it brings the clock to where this load leaves it.
    """
    if not ON_GPU:
        return {name: host_seconds(launch) for name, launch in launches.items()}
    probes = {name: _enqueue(launch, 2)[-1:] for name, launch in launches.items()}
    wait()
    counts = {
        name: max(round(turn_seconds / (_median_seconds(probe) + _FLUSH_SECONDS)), _LEAST_LAUNCHES)
        for name, probe in probes.items()
    }
    queued = [(name, _enqueue(f, counts[name])) for name, f in take_turns(launches, 1 + turns)]
    wait()
    medians: dict[str, list[float]] = {name: [] for name in launches}
    for name, spans in queued[len(launches) :]:
        medians[name].append(_median_seconds(spans))
    return {name: statistics.median(times) for name, times in medians.items()}


def _enqueue(launch: Launch, count: int) -> list[_Span]:
    """Launch `count` times, each from a flushed L2, and give the events around each launch."""
    spans = []
    for _ in range(count):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        _larger_than_l2().zero_()
        start.record()
        launch()
        end.record()
        spans.append((start, end))
    return spans


def _median_seconds(spans: list[_Span]) -> float:
    return statistics.median(start.elapsed_time(end) for start, end in spans) / 1e3


@cache
def _larger_than_l2() -> torch.Tensor:
    return torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=DEVICE)
