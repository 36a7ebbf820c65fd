"""Time the example kernels beside torch (cuBLAS, cuDNN), Triton, cuTile and Numba.

Every result is checked before it is timed. The contenders take turns under sustained load, with L2
flushed before each launch, and each figure is a median. The last output is a Markdown table.
"""

import argparse
import dataclasses
import json
import os
import sys
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # Measure this checkout.

from benchmarks.device import device_name  # noqa: E402
from benchmarks.latency import LATENCIES  # noqa: E402
from benchmarks.peers import installed_versions  # noqa: E402
from benchmarks.results import (  # noqa: E402
    CUDA,
    NUMBA,
    OURS,
    PEERS,
    Row,
    format_figure,
    markdown_table,
    mean_over,
)
from benchmarks.throughput import measure_throughput  # noqa: E402
from benchmarks.workloads import WORKLOADS  # noqa: E402

NAMES = [*WORKLOADS, *LATENCIES]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"workloads: {', '.join(NAMES)}")
    parser.add_argument("workloads", nargs="*", default=["*"], help="names, or patterns: 'matmul*'")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--quick", action="store_true", help="one configuration each, three turns")
    parser.add_argument("--turns", type=int, help="default: 5")
    parser.add_argument("--details", action="store_true", help="show every configuration's figure")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results there too")
    options = parser.parse_args()

    for pattern in options.workloads:
        if not any(fnmatch(name, pattern) for name in NAMES):
            parser.error(f"no workload matches {pattern!r}; choose from {', '.join(NAMES)}")
    options.peers = options.peers.lower().split(",")
    if unknown := set(options.peers) - {peer.lower() for peer in PEERS}:
        parser.error(f"no peer is called {unknown.pop()!r}; choose from {', '.join(PEERS)}")
    options.turns = options.turns or (3 if options.quick else 5)
    return options


def measure(options: argparse.Namespace, peers: list[str]) -> Iterator[Row]:
    names = [name for name in NAMES if any(fnmatch(name, each) for each in options.workloads)]
    kernels = [name for name in names if name in WORKLOADS]
    rates = []
    for row in measure_throughput(kernels, peers, options.turns, tune=not options.quick):
        rates.append(row)
        yield row
    yield from mean_over(NUMBA, rates, goal=1.15)
    libraries = [peer for peer in peers if peer != CUDA]
    for name in names:
        if name in LATENCIES:
            yield from LATENCIES[name](libraries, min(options.turns, 5))


def show_progress(row: Row, elapsed: float, details: bool) -> None:
    figures = ", ".join(f"{peer} {format_figure(figure)}" for peer, figure in row.figures.items())
    print(f"[{elapsed:3.0f} s] {row.title}: {figures} {row.unit}")
    if details:
        for label, figure in row.configurations.items():
            print(f"    {format_figure(figure):>8}  {label}")
    for label, message in row.failures.items():
        print(f"    FAILED {label}:", message.replace("\n", "\n        "))
    sys.stdout.flush()


def main() -> int:
    options, start = parse_arguments(), time.monotonic()
    # The timed processes must find bytecode on disk, as they do after any ordinary install.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    versions = {
        peer: v for peer, v in installed_versions().items() if peer.lower() in options.peers
    }
    rows = []
    for row in measure(options, list(versions)):
        rows.append(row)
        show_progress(row, time.monotonic() - start, options.details)

    setting = ", ".join([device_name(), *(f"{peer} {v}" for peer, v in versions.items())])
    if options.json:
        results = {"setting": setting, "rows": [dataclasses.asdict(row) for row in rows]}
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    print(f"\n{setting}, in {time.monotonic() - start:.0f} s\n\n{markdown_table(rows)}")
    return int(any(label.startswith(OURS) for row in rows for label in row.failures))


if __name__ == "__main__":
    sys.exit(main())
