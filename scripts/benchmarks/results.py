"""Measured figures, the goals that they are held to, and their table."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

OURS = "tilekit"
CUDA = "CUDA"  # C++, through CuPy.
NUMBA = "Numba"
PEERS = (OURS, "torch", "Triton", "cuTile", CUDA, NUMBA)
BEST_PEER = "best peer"
COPY = "a copy"  # Of the first input to the output, which shows the speed of memory.
PADDED = "padded"  # Our own kernel, with its head size or its row rounded up to a power of two.
_RATES = ("GB/s", "TFLOP/s", "G numbers/s", "%")


class Goal(NamedTuple):
    """A bound on our figure over another: from below for a rate, from above for a time."""

    against: str
    ratio: float


@dataclass
class Row:
    title: str
    unit: str
    goals: tuple[Goal, ...] = ()
    figures: dict[str, float] = field(default_factory=dict)  # By peer, or by a goal's `against`.
    configurations: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Row":
        return Row(**fields | {"goals": tuple(Goal(*goal) for goal in fields["goals"])})

    @property
    def is_rate(self) -> bool:
        return self.unit in _RATES

    def ratio(self, against: str) -> float | None:
        peers = [figure for peer, figure in self.figures.items() if peer != OURS]
        theirs = max(peers, default=None) if against == BEST_PEER else self.figures.get(against)
        return self.figures[OURS] / theirs if theirs and OURS in self.figures else None

    def verdict(self, goal: Goal) -> str:
        ratio = self.ratio(goal.against)
        if ratio is None:
            return "-"
        met = ratio >= goal.ratio if self.is_rate else ratio <= goal.ratio
        bound = f"{'≥' if self.is_rate else '≤'} {goal.ratio:.2f}"
        return f"{ratio:.3f}x {goal.against} ({bound}{'' if met else ', **missed**'})"


def mean_over(peer: str, rows: Iterable[Row], goal: float) -> list[Row]:
    """A row for the geometric mean of our rates over those of `peer`, if it has any."""
    ratios = [ratio for row in rows if row.is_rate and (ratio := row.ratio(peer))]
    if not ratios:
        return []
    figures = {OURS: 100 * statistics.geometric_mean(ratios), peer: 100.0}
    title = f"geometric mean of the {len(ratios)} rows that {peer} runs"
    return [Row(title, "%", (Goal(peer, goal),), figures)]


def format_figure(figure: float | None) -> str:
    if figure is None:
        return "-"
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"


def markdown_table(rows: Iterable[Row], verdicts: bool = True) -> str:
    rows = list(rows)
    peers = [peer for peer in PEERS if any(peer in row.figures for row in rows)]
    lines = [
        ["Workload", "Unit", *peers, "Ratio (goal)"],
        ["---", "---", *["--:"] * len(peers), "---"],
    ]
    for row in rows:
        figures = [format_figure(row.figures.get(peer)) for peer in peers]
        lines.append([row.title, row.unit, *figures, "; ".join(map(row.verdict, row.goals))])
    return "\n".join(f"| {' | '.join(cells if verdicts else cells[:-1])} |" for cells in lines)
