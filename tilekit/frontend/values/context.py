"""What all the frames of one trace share."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from tilekit.arch import Arch
from tilekit.errors import TileRecursionError, TileSyntaxError
from tilekit.frontend.limits import MAX_NESTING, MAX_OPS, MAX_STEPS
from tilekit.frontend.staging import Language, Trace, current
from tilekit.frontend.values.dependencies import Dependencies
from tilekit.frontend.values.host_calls import HostCalls
from tilekit.frontend.values.objects import Generator
from tilekit.frontend.values.progress import Progress
from tilekit.ir.core import Kernel, Op, OpT, Region, Value


class Context(Trace):
    def __init__(self, kernel: Kernel, language: Language, arch: Arch):
        super().__init__(kernel.body.ops)
        self.kernel, self.language, self.arch = kernel, language, arch
        self.dependencies = Dependencies()
        self.host = HostCalls(self.dependencies)
        self.label_numbers = itertools.count()
        # Maps a carried value that its loop never changes to its initial value.
        self.aliases: dict[Value, Value] = {}
        self.progress: Progress = {}
        self.nesting = 0  # How many run-time branches and loops are open.
        self.carried: list[Value] = []  # What the open loops pass from one iteration to the next.
        self._steps = 0
        self._op_count = 0

    @abstractmethod
    def invoke(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """`call` without `*args`, so that deeply inlined calls do not use up the C stack."""

    @abstractmethod
    def drain(self, generator: Generator) -> tuple[object, ...]:
        """Inline a generator, and give all that it yields."""

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.invoke(function, args, kwargs)

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes back all that is traced from now on, even after an error."""
        count, place = len(self.ops), (self.location, self.progress, self.nesting)
        spent, carried = (self._steps, self._op_count), self.carried

        def undo() -> None:
            del self.ops[count:]
            self.location, self.progress, self.nesting = place
            (self._steps, self._op_count), self.carried = spent, carried

        return undo

    def resolve(self, value: Value) -> Value:
        while value in self.aliases:
            value = self.aliases[value]
        return value

    def count_steps(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise _too_long(f"{MAX_STEPS:,} instructions")

    def add(self, op: OpT) -> OpT:
        self._op_count += 1
        if self._op_count > MAX_OPS:
            raise _too_long(f"{MAX_OPS:,} operations")
        return super().add(op)

    @contextmanager
    def appending_to(self, ops: list[Op]) -> Iterator[None]:
        outer, self.ops = self.ops, ops
        try:
            yield
        finally:
            self.ops = outer

    @contextmanager
    def nested(self) -> Iterator[Region]:
        """Build the region of a run-time branch or loop."""
        if self.in_combiner:
            raise TileSyntaxError(
                "a function that combines elements cannot branch or loop at run time",
                hint="choose between values with `tk.where`",
            )
        if self.nesting == MAX_NESTING:
            raise TileRecursionError(
                f"run-time branches and loops nest more than {MAX_NESTING} deep",
                hint="calls are inlined, so a recursion must end on a compile-time condition",
            )
        self.nesting += 1
        with self.region() as region:
            yield region
        self.nesting -= 1


def _too_long(limit: str) -> TileRecursionError:
    return TileRecursionError(
        f"the kernel exceeds {limit} once it is inlined and unrolled",
        hint="loop over `range`, which is not unrolled",
    )


def context() -> Context:
    return cast(Context, current())


class PathEnded(Exception):
    """A call never returns, because it always fails an assertion or loops forever."""
