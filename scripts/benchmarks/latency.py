"""What a user waits for on the host: launches, first calls and the import."""

import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import problems, with_threads
from benchmarks.device import ON_GPU, host_seconds, size, take_turns, wait
from benchmarks.isolation import Failure, Worker
from benchmarks.peers import contenders
from benchmarks.results import NUMBA, OURS, Goal, Row
from benchmarks.workloads import WORKLOADS

_LAUNCHES_PER_TURN = size(2000, 3)
_CACHE_VARIABLES = (
    "TILEKIT_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_TILE_CACHE_DIR",
    "CUDA_CACHE_PATH",
)
_FIRST_CALLS = (
    *("add", "softmax", "layer-norm", "cumsum", "transpose"),
    *("matmul", "matmul-ragged", "attention", "attention-causal"),
)
_FIRST_THREAD_CALLS = tuple(
    f"thread-{name}" for name in ("matmul", "histogram", "reduction", "nbody", "records", "reduce")
)
_THREAD_LANGUAGES = {OURS: "tilekit.simt", NUMBA: "numba.cuda"}
_IMPORT_LIMIT_MS = 150
_TIME_IMPORT = """
import time, numpy
start = time.perf_counter()
import {}
print(time.perf_counter() - start)
"""


def _medians(timers: Mapping[str, Callable[[], float]], turns: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for name, timer in take_turns(timers, turns):
        samples[name].append(timer())
    return {name: statistics.median(times) for name, times in samples.items()}


def measure_launches(peers: Sequence[str], turns: int) -> Iterator[Row]:
    peers = [peer for peer in peers if peer != NUMBA]
    forms = {
        "`launch(stream, ...)`, torch tensors": "launch",
        "`kernel[grid](...)`, torch tensors": "torch",
    }
    if ON_GPU and importlib.util.find_spec("cupy"):
        forms["`kernel[grid](...)`, CuPy arrays"] = "cupy"
    with closing(Worker({})) as worker:
        outcomes = [worker.run(_time_launches, peers, turns, form) for form in forms.values()]
    for outcome, title in zip(outcomes, forms):
        row = Row(f"host time of {title}", "µs", (Goal("torch", 1.0),))
        if isinstance(outcome, Failure):
            row.failures["launch"] = outcome.message
        else:
            row.figures = {peer: seconds * 1e6 for peer, seconds in outcome.items()}
        yield row


def _time_launches(peers: Sequence[str], turns: int, form: str) -> dict[str, float]:
    problem = problems.add(1024)
    x, y, out = *problem.inputs, problem.out
    launches = {peer: contenders(peer, "add")[0].prepare("add", problem) for peer in peers}
    launches["torch"] = partial(torch.add, x, y, out=out)
    if form != "launch" and OURS in peers:
        _, _, add, _ = launches[OURS].args
        convert = importlib.import_module("cupy").from_dlpack if form == "cupy" else torch.asarray
        a, b, c = map(convert, (x, y, out))
        launches[OURS] = lambda: add[1](a, b, c, 1024)
    for launch in launches.values():
        problem.poison()
        launch()
        wait()
        problem.check(out, problem.reference())
    timers = {peer: partial(host_seconds, f, _LAUNCHES_PER_TURN) for peer, f in launches.items()}
    return _medians(timers, turns)


def measure_thread_launches(peers: Sequence[str], turns: int) -> Iterator[Row]:
    row = Row("threads: host time of `kernel[blocks, threads](...)`", "µs", (Goal(NUMBA, 0.25),))
    with closing(Worker({})) as worker:
        outcome = worker.run(_time_thread_launches, peers, turns)
    if isinstance(outcome, Failure):
        row.failures["launch"] = outcome.message
    else:
        row.figures = {peer: seconds * 1e6 for peer, seconds in outcome.items()}
    yield row


def _time_thread_launches(peers: Sequence[str], turns: int) -> dict[str, float]:
    def timer(cuda: Any) -> Callable[[], float]:
        @cuda.jit
        def add(x: Any, y: Any, out: Any) -> None:
            i = cuda.grid(1)
            out[i] = x[i] + y[i]

        x, y, out = (cuda.to_device(np.full(1024, n, np.float32)) for n in (1, 2, 0))
        add[4, 256](x, y, out)
        np.testing.assert_array_equal(out.copy_to_host(), 3)
        return partial(host_seconds, lambda: add[4, 256](x, y, out), _LAUNCHES_PER_TURN)

    languages = {peer: name for peer, name in _THREAD_LANGUAGES.items() if peer in peers}
    timers = {peer: timer(with_threads.import_language(name)) for peer, name in languages.items()}
    return _medians(timers, turns)


def measure_first_thread_calls(peers: Sequence[str], turns: int) -> Iterator[Row]:
    goals, count = (Goal(NUMBA, 0.5),), len(_FIRST_THREAD_CALLS)
    each = Row(f"threads: first call, caches cold, geometric mean of {count}", "ms", goals)
    first = Row("threads: first kernel of a process, caches cold", "ms", goals)
    with tempfile.TemporaryDirectory() as folder:
        sample = partial(_sample_first_calls, [p for p in peers if p in _THREAD_LANGUAGES], turns)
        sample(each, Path(folder, "each"), ["thread-stencil", *_FIRST_THREAD_CALLS], uncounted=1)
        sample(first, Path(folder, "first"), ["thread-stencil"])
    yield from (each, first)


def measure_first_calls(peers: Sequence[str], turns: int) -> Iterator[Row]:
    """Every sample is a new process, with cache folders of its own."""
    compilers = [peer for peer in peers if peer not in ("torch", NUMBA)]
    each = Row("first call, caches cold, geometric mean of 9", "ms", (Goal("Triton", 1.0),))
    cold = Row("first matmul of a process, caches cold", "ms")
    warm = Row("first matmul of a process, caches warm", "ms", (Goal("cold", 0.2),))
    with tempfile.TemporaryDirectory() as folder:
        sample = partial(_sample_first_calls, compilers, turns)
        # A kernel that is not counted goes first, and pays for setting up the compiler.
        sample(each, Path(folder, "each"), ["row-sum-short", *_FIRST_CALLS], uncounted=1)
        sample(cold, Path(folder, "matmul"), ["matmul"])
        sample(warm, Path(folder, "matmul"), ["matmul"])
    if OURS in cold.figures:
        warm.figures["cold"] = cold.figures[OURS]
    yield from (each, cold, warm)


def _sample_first_calls(
    peers: Sequence[str], turns: int, row: Row, folder: Path, names: list[str], uncounted: int = 0
) -> None:
    def sample(peer: str, turn: int) -> Any:
        caches = {name: str(folder / f"{peer}-{turn}-{name}") for name in _CACHE_VARIABLES}
        with closing(Worker(caches)) as worker:
            return worker.run(_time_first_calls, peer, names)

    with ThreadPoolExecutor(max(os.cpu_count() * 2 // 3, 1)) as pool:
        futures = [(peer, pool.submit(sample, peer, n)) for n in range(turns) for peer in peers]
    for peer in peers:
        samples = [future.result() for owner, future in futures if owner == peer]
        if failure := next((each for each in samples if isinstance(each, Failure)), None):
            row.failures[peer] = failure.message
            continue
        medians = [1e3 * statistics.median(times) for times in zip(*samples)][uncounted:]
        row.figures[peer] = statistics.geometric_mean(medians)
        row.configurations |= {f"{peer} {n}": ms for n, ms in zip(names[uncounted:], medians)}


def _time_first_calls(peer: str, names: list[str]) -> list[float]:
    times = []
    for name in names:
        kernel, problem = WORKLOADS[name].kernel, WORKLOADS[name].make_problem()
        problem.poison()
        times.append(host_seconds(contenders(peer, kernel)[0].prepare(kernel, problem)))
        wait()
        if not problem.out.isfinite().all():
            raise AssertionError(f"{name} left part of its output unwritten")
    return times


def measure_import(peers: Sequence[str], turns: int) -> Iterator[Row]:
    def seconds_to_import(module: str) -> float:
        command = [sys.executable, "-c", _TIME_IMPORT.format(module)]
        return float(subprocess.check_output(command, cwd=Path(__file__).resolve().parents[2]))

    modules = {OURS: "tilekit", "Triton": "triton", "cuTile": "cuda.tile"}
    timers = {peer: partial(seconds_to_import, modules[peer]) for peer in peers if peer in modules}
    figures = {peer: seconds * 1e3 for peer, seconds in _medians(timers, turns).items()}
    limit = f"{_IMPORT_LIMIT_MS} ms"
    yield Row("import, after NumPy", "ms", (Goal(limit, 1.0),), figures | {limit: _IMPORT_LIMIT_MS})


LATENCIES: dict[str, Callable[[Sequence[str], int], Iterator[Row]]] = {
    "launch": measure_launches,
    "first-call": measure_first_calls,
    "thread-launch": measure_thread_launches,
    "thread-first-call": measure_first_thread_calls,
    "import": measure_import,
}
