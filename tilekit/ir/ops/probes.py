"""Ops that the profiler adds to a kernel, in order to log when each warp passes them."""

from __future__ import annotations

from tilekit.ir.core import Op, Value, op

EVENT_BYTES = 8  # The clock in the low word, and the number of the site in the high word.


@op("start_probes")
class StartProbes(Op):
    """Give each warp of `samples` evenly spaced blocks a row of `capacity` events in `log`.

    A warp fills its row from the end to the start, and drops the events that do not fit.
    """

    log: Value
    samples: Value
    capacity: Value


@op("probe")
class Probe(Op):
    """Log the clock and `site`, once `computed` has been issued and `loaded` has arrived."""

    site: int
    computed: tuple[Value, ...] = ()
    loaded: tuple[Value, ...] = ()
