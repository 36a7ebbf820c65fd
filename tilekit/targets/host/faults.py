"""Builds the errors for deadlocks, and for the faults that native code finds."""

from __future__ import annotations

import itertools
from collections import defaultdict

from tilekit.errors import Location, TileError, TileRecursionError
from tilekit.targets.host.device import Device
from tilekit.targets.host.mbarriers import NOT_AN_MBARRIER, Mbarriers
from tilekit.targets.host.sites import Site
from tilekit.targets.host.state import NAMED_BARRIERS, Event, Status

_LISTED_RUNS, _LISTED_WAITS = 4, 16


def fault_error(device: Device, event: Event) -> TileError:
    value, detail = device.machine.fault_value, device.machine.fault_detail
    match event:
        case Event.OUTSIDE_ARRAYS:
            return device.outside_arrays(value, detail, writes=bool(device.machine.fault_writes))
        case Event.OUTSIDE_OWN_ARRAY:
            return device.outside_own_array(value, detail)
        case Event.OUTSIDE_SHARED:
            return device.outside_shared(value, detail)
        case Event.MISALIGNED:
            return device.misaligned(detail)
        case Event.BAD_BARRIER if value >= NAMED_BARRIERS:
            return device.error(f"has number {value}, but a block has only {NAMED_BARRIERS}")
        case Event.BAD_BARRIER:
            count = detail or "all"
            return device.error(f"expects {count} threads, unlike the others at barrier {value}")
        case Event.BAD_MBARRIER:
            return device.error(NOT_AN_MBARRIER)
        case Event.NOT_A_MEMBER:
            return device.error(f"leaves that thread out of its member mask {value:#010x}")
        case Event.STACK_OVERFLOW:
            error = device.error("nests too deeply for the thread's stack")
            return TileRecursionError(error.message, error.location)
        case Event.RACE:
            earlier = _describe(device.sites[detail])
            return device.error(
                f"races with {earlier} in thread {value}: no barrier orders them",
                hint="the compiler places a tile kernel's barriers, so this is a bug in tilekit",
            )
        case _:
            return device.error(
                "keeps finding the same value, so its loop seems endless",
                hint="the CPU target runs blocks in order, so none can wait for a later one",
            )


def deadlock_error(device: Device, mbarriers: Mbarriers) -> TileError:
    """List who waits for what, and point at the first of those waits."""
    waits: dict[tuple[int, str, Location | None], list[int]] = defaultdict(list)
    for number, thread in enumerate(device.threads):
        if thread.status != Status.EXITED:
            site = device.site_of(number)
            wait = _describe(site)
            if thread.status == Status.MEETING:
                wait += ", for other lanes of the warp"
            elif thread.status == Status.WATCHING and thread.watched in mbarriers.initialized:
                wait += f", where {mbarriers.initialized[thread.watched]}"
            rank, position = divmod(number, device.machine.padded_threads)
            waits[rank, wait, site.location].append(position)
    lines = [
        f"  {device.name_block(rank)}, {_name_threads(threads)}: at {wait}"
        for (rank, wait, _), threads in waits.items()
    ]
    if len(lines) > _LISTED_WAITS:
        lines[_LISTED_WAITS:] = ["  ..."]
    location = next((location for *_, location in waits if location), None)
    return TileError(
        "\n".join(["deadlock: every thread that is left is waiting", *lines]), location
    )


def _describe(site: Site) -> str:
    return f"{site.action} ({site.location})" if site.location else site.action


def _name_threads(numbers: list[int]) -> str:
    runs = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in pairs)
        runs.append(f"{first}-{rest[-1]}" if rest else str(first))
    if len(runs) > _LISTED_RUNS:
        runs[_LISTED_RUNS:] = ["..."]
    return f"{'threads' if len(numbers) > 1 else 'thread'} {', '.join(runs)}"
