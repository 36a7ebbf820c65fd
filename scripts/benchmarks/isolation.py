"""Work in child processes, so that a crash, a hang or a device fault costs one result only."""

import multiprocessing
import os
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

_TIMEOUT_SECONDS = 60
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["torch", "triton"])


class Failure(NamedTuple):
    message: str


class Worker:
    """A child process that keeps its state between tasks. One that fails a task is replaced."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._process: BaseProcess | None = None

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """`task(*arguments)`, or a `Failure`."""
        if self._process is None:
            self._pipe, theirs = _context.Pipe()
            self._process = _context.Process(target=_serve, args=(self._environment, theirs))
            self._process.start()
            theirs.close()
        try:
            self._pipe.send((task, arguments))
            answered = self._pipe.poll(_TIMEOUT_SECONDS)
            outcome = self._pipe.recv() if answered else Failure(f"hung for {_TIMEOUT_SECONDS} s")
        except (EOFError, ConnectionError):
            outcome = Failure("the process died")
        if isinstance(outcome, Failure):
            self.close()
        return outcome

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


def _serve(environment: Mapping[str, str], pipe: Connection) -> None:
    os.environ.update(environment)
    try:
        while True:
            task, arguments = pipe.recv()
            pipe.send(task(*arguments))
    except Exception:
        pipe.send(Failure(traceback.format_exc(limit=-3).strip()))
