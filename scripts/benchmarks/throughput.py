"""How fast each contender's kernel runs."""

import os
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, TypeVar

from benchmarks.device import Launch, device_seconds, wait
from benchmarks.isolation import Failure, run_isolated
from benchmarks.peers import Contender, contenders
from benchmarks.problems import Problem
from benchmarks.results import Row
from benchmarks.workloads import WORKLOADS

_PER_UNIT = {"GB/s": 1e9, "TFLOP/s": 1e12, "G numbers/s": 1e9}
_SECONDS_PER_TURN = 0.015
_LEAST_REPEATS, _MOST_REPEATS = 5, 30
_TUNING_TURNS = 2

Key = TypeVar("Key")


def measure_throughput(
    names: Sequence[str], peers: Sequence[str], turns: int, tune: bool
) -> Iterator[Row]:
    """Compile and check every contender in parallel, then time those that passed."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rehearsals = {
            name: pool.submit(_rehearse_all, name, _entrants(name, peers, tune))
            for name in reversed(names)  # Attention, the slowest to compile, starts first.
        }
    for environment, group in groupby(names, lambda name: WORKLOADS[name].environment):
        races = [(name, rehearsals[name].result()[0]) for name in group]
        outcomes = run_isolated(partial(_race, turns), races, environment)
        for outcome, (name, _) in zip(outcomes, races):
            row = _empty_row(name) if isinstance(outcome, Failure) else outcome
            if isinstance(outcome, Failure):
                row.failures["timing"] = outcome.message
            row.failures |= rehearsals[name].result()[1]
            yield row


def take_turns(timers: Mapping[Key, Callable[[], float]], turns: int) -> dict[Key, float]:
    """Each timer's median. The order rotates, because a hot GPU lowers its clock."""
    keys = list(timers)
    samples: dict[Key, list[float]] = {key: [] for key in keys}
    for _ in range(turns):
        for key in keys:
            samples[key].append(timers[key]())
        keys = keys[1:] + keys[:1]
    return {key: statistics.median(times) for key, times in samples.items()}


def _entrants(name: str, peers: Sequence[str], tune: bool) -> list[Contender]:
    lists = [contenders(peer, WORKLOADS[name].kernel) for peer in peers]
    return [contender for each in lists for contender in (each if tune else each[:1])]


def _empty_row(name: str) -> Row:
    workload = WORKLOADS[name]
    return Row(workload.title, workload.unit, workload.goals)


def _rehearse_all(name: str, entrants: list[Contender]) -> tuple[list[Contender], dict[str, str]]:
    """Those that give the right result, and why the others do not. This fills the disk caches."""
    passed, failures = [], {}
    outcomes = run_isolated(partial(_rehearse, name), entrants, WORKLOADS[name].environment)
    for outcome, contender in zip(outcomes, entrants):
        if isinstance(outcome, Failure):
            failures[str(contender)] = outcome.message
        else:
            passed.append(contender)
    return passed, failures


def _rehearse(name: str, contender: Contender) -> None:
    _checked_launch(name, contender)


@lru_cache(maxsize=1)
def _solved_problem(name: str) -> tuple[Problem, Any]:
    problem = WORKLOADS[name].make_problem()
    return problem, problem.reference()


def _checked_launch(name: str, contender: Contender) -> Launch:
    problem, expected = _solved_problem(name)
    launch = contender.prepare(WORKLOADS[name].kernel, problem)
    problem.poison()
    returned = launch()
    wait()
    problem.check(returned if contender.peer == "torch" else problem.out, expected)
    return launch


def _timer(launch: Launch) -> Callable[[], float]:
    repeats = round(_SECONDS_PER_TURN / device_seconds(launch, 3))
    return partial(device_seconds, launch, min(max(repeats, _LEAST_REPEATS), _MOST_REPEATS))


def _race(turns: int, race: tuple[str, list[Contender]]) -> Row:
    """Pick each peer's best configuration, then time it afresh, so luck does not carry over."""
    name, entrants = race
    row = _empty_row(name)
    work = _solved_problem(name)[0].work / _PER_UNIT[row.unit]
    timers = {str(each): _timer(_checked_launch(name, each)) for each in entrants}
    trials = take_turns(timers, _TUNING_TURNS)
    finalists = {
        peer: timers[min(map(str, group), key=trials.__getitem__)]
        for peer, group in groupby(entrants, lambda contender: contender.peer)
    }
    row.configurations = {label: work / seconds for label, seconds in trials.items()}
    row.figures = {peer: work / seconds for peer, seconds in take_turns(finalists, turns).items()}
    return row
