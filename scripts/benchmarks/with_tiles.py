"""The kernels in `examples/` and `tile_kernels.py`, compiled by tilekit or by cuTile."""

import importlib
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.configurations import UNTUNED, cdiv, next_power_of_two, table, tile_count
from benchmarks.device import Launch, current_stream, multiprocessors
from benchmarks.problems import EPSILON, expert_of_each_tile

_HERE = Path(__file__).resolve().parent
_FOLDERS = [str(_HERE.parents[1] / "examples"), str(_HERE)]
_MODULES = (
    *("vector_add", "softmax", "cumsum", "transpose", "row_sum", "rms_norm"),
    *("matmul", "matmul_variants", "tile_kernels"),
)
_SHARED_WITH_OPS = ("tilekit.ops.pieces", "tilekit.ops.products")

_MATMUL = table("BM BN BK", (128, 256, 64), (256, 128, 64), (128, 128, 64))
_FEW_TILES = table("BM BN BK", (128, 128, 64), (128, 256, 64), (64, 64, 128))
_SMALL_TILES = table("BM BN BK", (64, 64, 32))
_ELEMENTWISE = table("TILE", (1024,), (2048,), (4096,))
_FLOAT8 = table("BM BN BK", (128, 128, 128), (128, 128, 256), (64, 128, 128), (64, 256, 128))
_FLOAT8_FAST = table("BM BN BK", (128, 256, 128), (256, 128, 128), (128, 128, 128))
_TFLOAT32 = table(
    "BM BN BK TFLOAT32", (128, 256, 32, True), (256, 128, 32, True), (128, 128, 32, True)
)
_QUANTIZED = table("BM BN BK", (256, 128, 64), (128, 256, 64), (128, 128, 128))
_FEW_ROWS = table("BM BN BK", (16, 64, 128), (16, 32, 128))
_MMA_SYNC = table(
    "BM BN BK", (128, 256, 64), (256, 128, 64), (128, 128, 64), (128, 256, 32), (128, 128, 32)
)
_SHORT_ROWS = table("ROWS COLUMNS", (2, 1024), (4, 1024), (1, 1024), (8, 1024))
_LONG_ROWS = table("ROWS COLUMNS", (1, 16384), (1, 32768), (1, 8192), (1, 4096), (1, 2048))
_TRANSPOSE = table("ROWS COLUMNS", (64, 64), (32, 128), (128, 64), (128, 128))


def _import_examples(language: Any) -> dict[str, Any]:
    """The examples' kernels by name, with `import tilekit` giving them `language`."""
    importlib.import_module("tilekit.ops")
    ours = {name: sys.modules.pop(name) for name in _SHARED_WITH_OPS}
    ours["tilekit"], sys.modules["tilekit"] = sys.modules["tilekit"], language
    sys.path[:0] = _FOLDERS
    try:
        modules = [importlib.import_module(name) for name in _MODULES]
    finally:
        sys.modules.update(ours)
        for folder in _FOLDERS:
            sys.path.remove(folder)
        for name in _MODULES:
            sys.modules.pop(name, None)
    return {name: value for module in modules for name, value in vars(module).items()}


class Examples:
    def __init__(self, language: str, pads: bool) -> None:
        self.fitted = next_power_of_two if pads else int  # A tile's extent, from the array's.
        self.language = importlib.import_module(language)
        self.examples = _import_examples(self.language)

    def kernels(self) -> dict[str, Any]:
        softmax = partial(self.whole_rows, "softmax"), UNTUNED
        return {
            "add": (partial(self.elementwise, "add"), _ELEMENTWISE),
            "multiply_pairs": (partial(self.elementwise, "multiply_pairs"), _ELEMENTWISE),
            **dict.fromkeys(("softmax", "softmax_short", "softmax_long", "softmax_huge"), softmax),
            "softmax_fitted": (self.softmax_fitted, UNTUNED),
            "cumsum": (partial(self.whole_rows, "cumsum"), UNTUNED),
            "transpose": (self.transpose, _TRANSPOSE),
            "row_sum": (partial(self.row_tiles, "row_sum", ()), _SHORT_ROWS),
            "row_sum_long": (partial(self.row_tiles, "row_sum", ()), _LONG_ROWS),
            "rms_norm_long": (partial(self.row_tiles, "rms_norm_long", (EPSILON,)), _LONG_ROWS),
            "matmul": (partial(self.output_tiles, "multiply"), _MATMUL),
            "matmul_few_tiles": (partial(self.output_tiles, "multiply"), _FEW_TILES),
            "matmul_small_tiles": (partial(self.output_tiles, "multiply"), _SMALL_TILES),
            "matmul_sm80": (partial(self.output_tiles, "multiply"), _MMA_SYNC),
            "float8_matmul": (partial(self.output_tiles, "multiply"), _FLOAT8),
            "tfloat32_matmul": (partial(self.output_tiles, "multiply"), _TFLOAT32),
            "linear_relu": (partial(self.output_tiles, "linear_relu"), _MATMUL),
            "quantized_matmul": (partial(self.output_tiles, "quantized_matmul"), _QUANTIZED),
            "quantized_rows": (partial(self.output_tiles, "quantized_matmul"), _FEW_ROWS),
            "gathered_matmul": (partial(self.output_tiles, "gathered_matmul"), _MATMUL),
            "doubly_gathered_matmul": (
                partial(self.output_tiles, "doubly_gathered_matmul"),
                _MATMUL,
            ),
            "float8_linear": (self.float8_linear, _FLOAT8_FAST),
            "batched_matmul": (self.batched_matmul, _MATMUL),
            "expert_matmul": (self.expert_matmul, _MATMUL),
            "grouped_matmul": (partial(self.persistent, "grouped_matmul"), _MATMUL),
            "persistent_matmul": (partial(self.persistent, "persistent_matmul"), _MATMUL),
        }

    def bind(
        self, name: str, grid: tuple[int, ...], *args: Any, occupancy: int = 0, **tiles: int
    ) -> Launch:
        """The tile sizes are the kernel's last arguments, in order."""
        kernel = self.examples[name]
        if occupancy:
            kernel = kernel.replace_hints(occupancy=occupancy)
        arguments = (*args, *tiles.values())
        if name == "multiply" and "TFLOAT32" not in tiles:
            arguments += (False,)  # cuTile has no defaults.
        return partial(self.language.launch, current_stream(), grid, kernel, arguments)

    def elementwise(self, name: str, *arrays: Any, **tiles: int) -> Launch:
        return self.bind(name, (cdiv(len(arrays[-1]), tiles["TILE"]),), *arrays, **tiles)

    def whole_rows(self, name: str, *arrays: Any, **hints: int) -> Launch:
        rows, columns = arrays[0].shape
        return self.bind(name, (rows,), *arrays, next_power_of_two(columns), **hints)

    def softmax_fitted(self, x: Any, out: Any, **hints: int) -> Launch:
        return self.bind("softmax", (len(x),), x, out, self.fitted(x.shape[1]), **hints)

    def row_tiles(self, name: str, scalars: tuple[float], *arrays: Any, **tiles: int) -> Launch:
        return self.bind(name, (cdiv(len(arrays[0]), tiles["ROWS"]),), *arrays, *scalars, **tiles)

    def transpose(self, x: Any, out: Any, **tiles: int) -> Launch:
        grid = cdiv(x.shape[0], tiles["ROWS"]), cdiv(x.shape[1], tiles["COLUMNS"])
        return self.bind("transpose", grid, x, out, **tiles)

    def output_tiles(self, name: str, *arrays: Any, **tiles: int) -> Launch:
        return self.bind(name, (tile_count(arrays[-1].shape, tiles),), *arrays, **tiles)

    def persistent(self, name: str, *arrays: Any, **tiles: int) -> Launch:
        return self.bind(name, (multiprocessors() * tiles.get("occupancy", 1),), *arrays, **tiles)

    def float8_linear(self, a: Any, b: Any, out: Any, **tiles: int) -> Launch:
        return self.output_tiles("float8_linear", a, b.T, out, **tiles)

    def batched_matmul(self, a: Any, b: Any, out: Any, **tiles: int) -> Launch:
        batch, m, n = out.shape
        grid = cdiv(m, tiles["BM"]), cdiv(n, tiles["BN"]), batch
        return self.bind("batched_matmul", grid, a, b, out, **tiles)

    def expert_matmul(self, a: Any, b: Any, rows: list[int], out: Any, **tiles: int) -> Launch:
        experts = expert_of_each_tile(rows, tiles["BM"])
        return self.output_tiles("expert_matmul", a, b, experts, out, **tiles)
