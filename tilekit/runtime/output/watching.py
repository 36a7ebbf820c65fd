"""Watches a launch that can print or fail: it sets the limit, delivers output, and raises."""

from __future__ import annotations

import functools
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tilekit.errors import (
    TileAssertionError,
    TileError,
    TileIndexError,
    TileUnsupportedFeatureError,
    TileValueError,
)
from tilekit.frontend.raised import raised_error
from tilekit.ir.ops.output import FAILURE_SYMBOL, LOCKS_BYTES, STATE_BYTES, STATE_SYMBOL, State
from tilekit.programs.description import Description, posts_prints
from tilekit.programs.records import message_from_json, messages_from_json, read_records
from tilekit.runtime.gpu.driver import DriverError
from tilekit.runtime.output import buffer, mailbox
from tilekit.runtime.output.capture import PrintLog, active_log
from tilekit.runtime.output.posted_prints import COMPACTNESS, PostedPrints
from tilekit.runtime.output.stream import in_step_with_python, is_notebook
from tilekit.usage_errors import OutOfMemoryError

if TYPE_CHECKING:
    from tilekit.runtime.launch.site import Site

_STATE = struct.Struct(f"<{len(State._fields)}Q")
_ERRORS = {"assertion": TileAssertionError, "index": TileIndexError, "view": TileValueError}
_TRAPS = ("CUDA_ERROR_ILLEGAL_INSTRUCTION", "CUDA_ERROR_LAUNCH_FAILED")
_LEAST_RECORD_BUFFER = 1 << 20

# Watched launches take turns: a module has one output state, and a process one standard output.
_ONE_AT_A_TIME = threading.RLock()


def needs_watching(description: Description) -> bool:
    """Whether a launch on the GPU must be watched.

    Assertions alone leave it asynchronous, except in Jupyter, which would never show their line.
    """
    return bool(description["first_print"] or description["raises"]) or is_notebook()


@contextmanager
def watched(description: Description, site: Site) -> Iterator[None]:
    """Enclose a launch. It is complete afterwards, unless a CUDA graph is being captured."""
    log = active_log.get() if description["first_print"] else None
    if log is not None:
        _check_capturable(description, site)
    if site.in_graph_capture():
        yield
        return
    with _ONE_AT_A_TIME, in_step_with_python():
        watch = _Watch(description, site, log) if description["has_state"] else None
        try:
            yield
        except BaseException:
            with suppress(DriverError):  # Report the launch's error, not the clean-up's.
                _finish(description, site, watch)
            raise
        failure = _finish(description, site, watch)
    if watch:
        watch.warn_of_drops()
    if failure:
        raise failure


def _check_capturable(description: Description, site: Site) -> None:
    subject = f"capture_prints() cannot collect the prints of {description['name']}"
    if not description["prints"] or not description["has_state"]:
        raise TileUnsupportedFeatureError(
            f"{subject}: a deserialized or exported kernel has only the default route, to stdout",
            hint="launch the kernel that it was compiled from",
        )
    if site.in_graph_capture():
        raise TileUnsupportedFeatureError(f"{subject} while a CUDA graph is being captured")


def _finish(description: Description, site: Site, watch: _Watch | None) -> TileError | None:
    if watch and watch.posted:
        watch.posted.deliver(site.stream)
    try:
        site.synchronize()
    except DriverError as error:
        if description["failures"] and error.code in _TRAPS:
            error.hint = "a failed assertion traps; with debug=True it leaves CUDA usable"
        raise
    mailbox.deliver()
    return watch.collect() if watch else None


class _Watch:
    """The module's state for the length of one launch."""

    def __init__(self, description: Description, site: Site, log: PrintLog | None):
        self.description, self.site, self.log = description, site, log
        self.address = site.symbol_address(STATE_SYMBOL)
        self.requested = buffer.requested_bytes()
        self.posted: PostedPrints | None = None
        if log is not None:
            self.state = self._with_record_buffer(self.requested)
        elif site.device and posts_prints(description):
            self.posted = PostedPrints(description, site.device, self.requested)
            self.state = State(limit=self.posted.size, records=self.posted.address)
        elif site.on_gpu:
            self.state = State(limit=min(self.requested, buffer.usable_driver_bytes()))
        else:
            self.state = State(limit=self.requested)
        site.write(self.address, _STATE.pack(*self.state))

    def _with_record_buffer(self, size: int) -> State:
        try:
            return State(limit=size, records=self.site.allocate(size))
        except OutOfMemoryError:
            if size <= _LEAST_RECORD_BUFFER:
                raise
            return self._with_record_buffer(size // 4)

    def collect(self) -> TileError | None:
        """Read what the finished launch left, and give its failure."""
        site = self.site
        state = self.state = State(*_STATE.unpack(site.read(self.address, _STATE.size)))
        # Zero the state, so that a later replay by a CUDA graph knows that no runtime watches it.
        # On the CPU target zero the locks too: an abandoned launch may have left one taken.
        site.write(self.address, bytes(STATE_BYTES if site.on_gpu else STATE_BYTES + LOCKS_BYTES))
        site.synchronize()
        if self.log is not None and (size := state.spent - state.dropped_bytes):
            messages = messages_from_json(self.description["prints"])
            self.log.add_launch(read_records(site.read(state.records, size), messages))
        return self._failure() if state.failure_reported else None

    def _failure(self) -> TileError:
        address = self.site.symbol_address(FAILURE_SYMBOL)
        (key,) = struct.unpack("<Q", self.site.read(address, 8))
        kind, entry = self.description["failures"][str(key)]
        message = message_from_json(entry)
        (record,) = read_records(self.site.read(address, message.record_bytes), {key: message})
        make_error = _ERRORS.get(kind) or functools.partial(raised_error, kind)
        return make_error(record.text.removesuffix("\n"), message.location)

    def warn_of_drops(self) -> None:
        state = self.state
        if not state.dropped_bytes:
            return
        count = max(state.dropped_lines, 1)  # Text that never ends is a line too.
        if self.posted:
            state = state._replace(limit=self.requested, spent=state.spent * COMPACTNESS)
        advice = f"set {buffer.VARIABLE}={state.spent} to see everything"
        if state.limit < self.requested:
            advice = (
                "the driver allows no larger buffer, because memory is short or because a kernel "
                "printed before tilekit could size it"
            )
        elif self.site.on_gpu and self.log is None and not self.posted:
            advice += ", before the process first prints from a kernel"
        text = (
            f"dropped {count} {'line' if count == 1 else 'lines'} that {self.description['name']} "
            f"printed past the limit of {state.limit} bytes: {advice}"
        )
        file, _, line = self.description["first_print"]
        # With no registry, Python shows the warning every time, and not just the first.
        warnings.warn_explicit(text, RuntimeWarning, file, line)
