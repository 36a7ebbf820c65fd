"""Rewrite the figures in README.md and docs/performance.md from `benchmark.py --json FILE`."""

import argparse
import json
import re
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.results import OURS, PEERS, Row, markdown_table

ROOT = Path(__file__).resolve().parents[1]
START, END = "<!-- results -->", "<!-- end of results -->"
HEADLINES = (
    "softmax, 32768 x 4096",
    "matmul 4096",
    "attention, 64",
    "host time of `kernel[grid](...)`, torch",
    "first call",
    "geometric mean of the",
)
COLORS = dict(zip(PEERS, ["#1b6ac9", "#8c8c8c", "#e69f00", "#009e73", "#cc79a7", "#d55e00"]))


def draw_chart(rows: list[Row], path: Path) -> None:
    """A group of bars for each workload, scaled to its fastest contender."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": OURS, "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 1 + 0.32 * len(rows)), layout="constrained")
    rows = [
        replace(row, figures={p: row.figures[p] for p in PEERS if p in row.figures}) for row in rows
    ]
    height, bars = 0.8 / max(len(row.figures) for row in rows), {}
    for i, row in enumerate(rows):
        for n, (peer, rate) in enumerate(row.figures.items()):
            place = i + (n - (len(row.figures) - 1) / 2) * height
            share = 100 * rate / max(row.figures.values())
            bars[peer] = axes.barh(place, share, height, color=COLORS[peer])
    axes.set_yticks(range(len(rows)), [row.title for row in rows])
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5), xlabel="Throughput, % of the fastest")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(bars.values(), bars, loc="outside upper center", ncols=len(bars), frameon=False)
    figure.savefig(path, metadata={"Date": None})


def rewrite(page: Path, *paragraphs: str) -> None:
    section = "\n\n".join([START, *paragraphs, END])
    page.write_text(re.sub(f"{START}.*{END}", lambda _: section, page.read_text(), flags=re.DOTALL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    results = json.loads(parser.parse_args().results.read_text())
    rows = [Row.from_json(row) for row in results["rows"]]
    setting = f"Measured on {results['setting']}."

    draw_chart([row for row in rows if row.is_rate and row.figures], ROOT / "docs/performance.svg")
    chart = "![Each workload's throughput, relative to the fastest contender](performance.svg)"
    rewrite(ROOT / "docs/performance.md", setting, markdown_table(rows), chart)
    headlines = [row for row in rows if row.title.startswith(HEADLINES)]
    rewrite(ROOT / "README.md", setting, markdown_table(headlines, verdicts=False))


if __name__ == "__main__":
    main()
