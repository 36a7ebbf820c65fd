"""How fast each contender's kernel runs."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache, lru_cache, partial
from itertools import groupby
from typing import Any

from torch import Tensor

from benchmarks.device import Launch, release_memory, seconds_under_load, wait
from benchmarks.isolation import Failure, Worker
from benchmarks.peers import Contender, contenders
from benchmarks.problems import Problem
from benchmarks.results import COPY, OURS, PADDED, Row
from benchmarks.workloads import WORKLOADS

_PER_UNIT = {"GB/s": 1e9, "TFLOP/s": 1e12, "G numbers/s": 1e9}
_MOST_WORKERS = 16  # Each has a CUDA context.
_TURN_SECONDS = 0.025
_TUNING_TURNS, _TUNING_TURN_SECONDS = 2, 0.004

_checked_launches: dict[tuple[str, str], Launch] = {}  # In a worker, by workload and contender.


def measure_throughput(
    names: Sequence[str], peers: Sequence[str], turns: int, tune: bool
) -> Iterator[Row]:
    """Workers compile and check side by side. Then they have the GPU to themselves in turn."""
    with ExitStack() as workers:

        @cache
        def worker_of(thread: int, *environment: tuple[str, str]) -> Worker:
            return workers.enter_context(closing(Worker(dict(environment))))

        def rehearse(name: str) -> tuple[Worker, list[Contender], dict[str, str]]:
            worker = worker_of(threading.get_ident(), *WORKLOADS[name].environment.items())
            return worker, *_rehearse(worker, name, entrants[name])

        entrants = {name: _entrants(name, peers, tune) for name in names}
        with ThreadPoolExecutor(min(os.cpu_count(), _MOST_WORKERS)) as pool:
            # Attention, the slowest to compile, starts first.
            rehearsals = {name: pool.submit(rehearse, name) for name in reversed(names)}
        for name in names:
            worker, passed, failures = rehearsals[name].result()
            row = worker.run(_race, name, passed, turns)
            if isinstance(row, Failure):
                row, failures["timing"] = _empty_row(name), row.message
            row.failures = failures
            yield row


def _entrants(name: str, peers: Sequence[str], tune: bool) -> list[Contender]:
    if OURS in peers and any(goal.against == PADDED for goal in WORKLOADS[name].goals):
        peers = [*peers, PADDED]
    lists = [contenders(peer, WORKLOADS[name].kernel) for peer in peers]
    return [contender for each in lists for contender in (each if tune else each[:1])]


def _empty_row(name: str) -> Row:
    workload = WORKLOADS[name]
    return Row(workload.title, workload.unit, workload.goals)


def _rehearse(
    worker: Worker, name: str, entrants: list[Contender]
) -> tuple[list[Contender], dict[str, str]]:
    """Those that give the right result, and why the others do not."""
    passed, failures = [], {}
    for contender in entrants:
        if failure := worker.run(_check, name, contender):
            failures[str(contender)] = failure.message
        else:
            passed.append(contender)
    worker.run(_drop_reference)
    return passed, failures


@cache
def _problem(name: str) -> Problem:
    return WORKLOADS[name].make_problem()


@lru_cache(maxsize=1)
def _reference(name: str) -> Any:
    return _problem(name).reference()


def _drop_reference() -> None:
    _reference.cache_clear()
    release_memory()


def _check(name: str, contender: Contender) -> None:
    """Compile a contender, check its result, and keep it ready for the race."""
    if (name, str(contender)) in _checked_launches:
        return
    problem = _problem(name)
    launch = contender.prepare(WORKLOADS[name].kernel, problem)
    problem.poison()
    returned = launch()
    wait()
    is_result = contender.peer == "torch" or isinstance(returned, Tensor)
    problem.check(returned if is_result else problem.out, _reference(name))
    _checked_launches[name, str(contender)] = launch


def _race(name: str, entrants: list[Contender], turns: int) -> Row:
    """Pick each peer's best configuration, then time it afresh, so luck does not carry over."""
    row, problem = _empty_row(name), _problem(name)
    work = problem.work / _PER_UNIT[row.unit]
    for contender in entrants:
        _check(name, contender)  # A worker that replaced a failed one has not done so yet.
    launches = {str(each): _checked_launches[name, str(each)] for each in entrants}
    trials = seconds_under_load(launches, _TUNING_TURNS, _TUNING_TURN_SECONDS)
    finalists = {
        peer: launches[min(map(str, group), key=trials.__getitem__)]
        for peer, group in groupby(entrants, lambda contender: contender.peer)
    }
    if any(goal.against == COPY for goal in row.goals):
        finalists[COPY] = partial(problem.out.copy_, problem.inputs[0])
    finals = seconds_under_load(finalists, turns, _TURN_SECONDS)
    row.configurations = {label: work / seconds for label, seconds in trials.items()}
    row.figures = {peer: work / seconds for peer, seconds in finals.items()}
    return row
