"""The places in a kernel that call a native routine, which its object code lists as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

from tilekit.errors import Location

# What a kernel's object code exports. The prefix keeps clear of what users link.
KERNEL_SYMBOL, SITES_SYMBOL = "tilekit.kernel", "tilekit.sites"

MMA = "mma.sync"
RECURSION = "a recursive call"
RAW = "raw"  # The details of an access to raw memory.


class Request(StrEnum):
    """The actions that Python performs."""

    CLUSTER_BARRIER = "a cluster barrier"
    INIT_MBARRIER = "mbarrier.init"
    ARRIVE = "mbarrier.arrive"
    TEST_PHASE = "mbarrier.test_wait"
    SEND = "st.async"
    DESCRIBE = "writing a tensor map"
    LOAD_BOX = "a TMA load"
    STORE_BOX = "a TMA store"
    AWAIT_BOX_STORES = "cp.async.bulk.wait_group"
    WGMMA = "wgmma"
    WGMMA_COMMIT = "wgmma.commit_group"
    WGMMA_WAIT = "wgmma.wait_group"
    WGMMA_COLLECT = "the end of wgmma.wait_group"
    WRITE_BACK = "the end of a write to padding"
    OUT_OF_BOUNDS = "an index that is out of bounds"


class Site(NamedTuple):
    action: str  # What the thread does there, in the words of an error message.
    location: Location | None
    details: Any = None  # What is known at compile time, for whoever serves a request.


def encode_sites(sites: Iterable[Site]) -> str:
    numbers: dict[Location | None, int] = {}  # An unrolled op has many sites at one location.
    rows = [
        (action, numbers.setdefault(location, len(numbers)), details)
        for action, location, details in sites
    ]
    return json.dumps([list(numbers), rows], separators=(",", ":"))


def decode_sites(text: bytes) -> list[Site]:
    encoded_locations, rows = json.loads(text)
    locations = [_decode_location(fields) for fields in encoded_locations]
    return [Site(action, locations[number], details) for action, number, details in rows]


def _decode_location(fields: list[Any] | None) -> Location | None:
    if fields is None:
        return None
    location = Location(*fields)
    return location._replace(caller=_decode_location(fields[Location._fields.index("caller")]))
