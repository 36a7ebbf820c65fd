"""`perf_report`: runs a benchmark over a range of sizes, for a table and a plot."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

Measure = Callable[..., Any]


@dataclasses.dataclass
class Benchmark:
    """One plot. It has a line for each of `line_vals`, with a point for each of `x_vals`."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None


@dataclasses.dataclass
class Mark:
    """A function that gives a number, or a number and its two bounds, and where to call it."""

    fn: Measure
    benchmarks: Benchmark | Sequence[Benchmark]

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Measure each benchmark. The tables need pandas, and the plots matplotlib."""
        import pandas

        given, tables, folder = self.benchmarks, [], Path(save_path)
        benchmarks = [given] if isinstance(given, Benchmark) else given
        if save_path:
            folder.mkdir(parents=True, exist_ok=True)
        for bench in benchmarks:
            points = [_point(bench, x) for x in bench.x_vals]
            rows = [self._row(bench, point | bench.args | kwargs) for point in points]
            table = pandas.DataFrame(points)
            for line, name in enumerate(bench.line_names):
                table[f"{name} ({bench.ylabel})"] = [row[line][0] for row in rows]
            if diff_col and len(bench.line_names) == 2:
                table["Diff"] = table.iloc[:, -1] - table.iloc[:, -2]
            tables.append(table)
            if print_data:
                print(f"{bench.plot_name}:\n{table.to_string()}")
            if save_path:
                path = folder / f"{bench.plot_name}.csv"
                table.to_csv(path, float_format=f"%.{save_precision}f", index=False)
            if bench.plot_name and (show_plots or save_path):
                _plot(bench, table.iloc[:, 0], rows, show_plots, folder if save_path else None)
        if save_path:
            images = (f'<img src="{quote(each.plot_name)}.png">\n' for each in benchmarks)
            (folder / "results.html").write_text("".join(images))
        if return_df:
            return tables[0] if isinstance(given, Benchmark) else tables
        return None

    def _row(self, bench: Benchmark, arguments: dict[str, Any]) -> list[Sequence[float]]:
        results = [self.fn(**arguments, **{bench.line_arg: line}) for line in bench.line_vals]
        return [each if isinstance(each, tuple | list) else [each] * 3 for each in results]


def _point(bench: Benchmark, x: Any) -> dict[str, Any]:
    values = x if isinstance(x, tuple | list) else [x] * len(bench.x_names)
    return dict(zip(bench.x_names, values, strict=True))


def _plot(bench: Benchmark, xs: Any, rows: list[Any], show: bool, folder: Path | None) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots()
    for line, name in enumerate(bench.line_names):
        middle, low, high = zip(*(row[line] for row in rows))
        color, style = bench.styles[line] if bench.styles else (None, None)
        (drawn,) = axes.plot(xs, middle, label=name, color=color, linestyle=style)
        if None not in (*low, *high):
            axes.fill_between(xs, low, high, alpha=0.2, color=drawn.get_color())
    axes.set(xlabel=bench.xlabel or bench.x_names[0], ylabel=bench.ylabel)
    axes.set(xscale="log" if bench.x_log else "linear", yscale="log" if bench.y_log else "linear")
    axes.legend()
    if folder:
        figure.savefig(folder / f"{bench.plot_name}.png")
    if show:
        pyplot.show()


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Measure], Mark]:
    """Make a measuring function a `Mark`, whose `run` calls it for each point of each line."""
    return functools.partial(Mark, benchmarks=benchmarks)
