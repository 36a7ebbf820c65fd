"""The timings and failures that a search reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Measurement(Generic[T]):
    """The time that one configuration takes, in microseconds."""

    config: T
    mean_us: float
    num_samples: int
    error_margin_us: float  # With 95% confidence, the true mean is this close to `mean_us`.


@dataclass(frozen=True, kw_only=True)
class TuningResult(Generic[T]):
    """Every configuration's time, or the class and message of the error that it met."""

    best: Measurement[T]
    successes: Sequence[Measurement[T]]
    failures: Sequence[tuple[T, type[BaseException], str]]

    def summary(self, *, top_k: int = 10, bottom_k: int = 2) -> str:
        """A table of the `top_k` fastest, the `bottom_k` slowest and the first `top_k` failures."""
        ranked = sorted(self.successes, key=lambda measurement: measurement.mean_us)
        width = max(len(str(measurement.config)) for measurement in ranked)
        timings = [
            f"{'*' if each is self.best else ' '} {each.config!s:<{width}}: "
            f"{each.mean_us:9.1f} ± {each.error_margin_us:.1f} us ({each.num_samples} samples)"
            for each in ranked
        ]
        errors = [
            f"! {config}: {error.__name__}: {''.join(message.splitlines()[:1])}"
            for config, error, message in self.failures
        ]
        heading = f"{len(timings)} succeeded, {len(errors)} failed"
        return "\n".join(
            [heading, *_abridge(timings, top_k, bottom_k), *_abridge(errors, top_k, 0)]
        )

    def __str__(self) -> str:
        return self.summary()


def _abridge(lines: list[str], first: int, last: int) -> list[str]:
    hidden = len(lines) - first - last
    if hidden <= 1:
        return lines
    return [*lines[:first], f"  ... {hidden} more", *lines[first + hidden :]]
