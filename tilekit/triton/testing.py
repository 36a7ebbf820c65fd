"""Times functions, compares their results, and tabulates benchmarks."""

from __future__ import annotations

import functools
import statistics
import timeit
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from tilekit.runtime.device_array import DeviceArray
from tilekit.runtime.gpu import driver as gpu
from tilekit.runtime.target import uses_gpu
from tilekit.triton.perf_reports import Benchmark, Mark, perf_report
from tilekit.triton.runtime.driver import active, get_device_properties
from tilekit.usage_errors import UsageValueError

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "do_bench",
    "do_bench_cudagraph",
    "get_dram_gbps",
    "perf_report",
]

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}
_FLUSH_BYTES = 256 << 20  # Well over any L2 cache. Writing it also hides the host's part of a call.
_TRIAL_RUNS, _MOST_RUNS, _GRAPH_REPLAYS = 4, 10_000, 10


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The milliseconds that a call of `fn` takes on the GPU, with a cold L2 cache.

    Args:
        warmup: The milliseconds for which to call it first.
        rep: The milliseconds for which to time it.
        grad_to_none: Tensors whose gradients are dropped before each call.
        quantiles: Return these quantiles of the times.
        return_mode: Otherwise their "min", "max", "mean" or "median", or "all" of them.
    """
    summarize, call = _summary(quantiles, return_mode), _without_gradients(fn, grad_to_none)
    call()
    if uses_gpu():
        timed = functools.partial(_time_on_gpu, call, DeviceArray(_FLUSH_BYTES, np.uint8))
        _, period = timed(_TRIAL_RUNS)
    else:
        timed = functools.partial(_time_on_host, call)
        _, period = timed(1)
    for _ in range(_runs_in(warmup, period)):
        call()
    return summarize(timed(max(_runs_in(rep, period), 1))[0])


def _time_on_host(call: Callable[[], None], runs: int) -> tuple[list[float], float]:
    times = [1000 * seconds for seconds in timeit.repeat(call, number=1, repeat=runs)]
    return times, statistics.fmean(times)


def _time_on_gpu(
    call: Callable[[], None], flushed: DeviceArray, runs: int
) -> tuple[list[float], float]:
    """The time of each call, and the mean time from one call to the next."""
    stream = active.get_current_stream()
    with gpu.current_device().activated(), ExitStack() as cleanup:
        origin = gpu.timing_event(cleanup)
        pairs = [(gpu.timing_event(cleanup), gpu.timing_event(cleanup)) for _ in range(runs)]
        gpu.call("cuEventRecord", origin, stream)
        for start, end in pairs:
            gpu.call("cuMemsetD32Async", flushed.pointer, 0, _FLUSH_BYTES // 4, stream)
            gpu.call("cuEventRecord", start, stream)
            call()
            gpu.call("cuEventRecord", end, stream)
        gpu.call("cuCtxSynchronize")
        times = [gpu.elapsed_milliseconds(start, end) for start, end in pairs]
        return times, gpu.elapsed_milliseconds(origin, pairs[-1][1]) / runs


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, for calls that torch has recorded in a CUDA graph. The cache stays warm."""
    if not uses_gpu():
        return do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)
    import torch

    summarize, call = _summary(quantiles, return_mode), _without_gradients(fn, grad_to_none)

    def timed(function: Callable[[], object], runs: int) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(runs):
            function()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / runs

    torch.cuda.synchronize()  # The new stream does not wait for earlier work.
    with torch.cuda.stream(torch.cuda.Stream()):
        call()
        runs, graph = max(_runs_in(rep, timed(call, _TRIAL_RUNS)), 1), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(runs):
                call()
        return summarize([timed(graph.replay, 1) / runs for _ in range(_GRAPH_REPLAYS)])


def _runs_in(milliseconds: float, period: float) -> int:
    return min(int(milliseconds / period), _MOST_RUNS) if period else _MOST_RUNS


def _without_gradients(
    fn: Callable[[], object], tensors: Iterable[Any] | None
) -> Callable[[], None]:
    listed = [] if tensors is None else list(tensors)

    def call() -> None:
        for tensor in listed:
            tensor.grad = None
        fn()

    return call


def _summary(quantiles: Sequence[float] | None, mode: str) -> Callable[[list[float]], Any]:
    if mode not in _SUMMARIES:
        raise UsageValueError(f"`return_mode` is one of {', '.join(_SUMMARIES)}, not {mode!r}")
    if quantiles is None:
        return _SUMMARIES[mode]
    return lambda times: np.quantile(times, quantiles).squeeze().tolist()


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Raise unless two arrays agree. A tolerance may be a function of the dtype of `x`."""
    absolute, relative = (each(x.dtype) if callable(each) else each for each in (atol, rtol))
    absolute = 1e-2 if absolute is None else absolute
    np.testing.assert_allclose(_on_host(x), _on_host(y), relative or 0, absolute, err_msg=err_msg)


def _on_host(array: Any) -> Any:
    if hasattr(array, "detach"):  # NumPy lacks some of torch's floats.
        return (array.double() if array.is_floating_point() else array).numpy(force=True)
    return array.get() if hasattr(array, "get") else array


def get_dram_gbps(device: int | None = None) -> float:
    """The peak bandwidth of a GPU's memory, in GB/s."""
    properties = get_device_properties(device)
    return 2 * properties["mem_clock_rate"] * properties["mem_bus_width"] / 8e6
