"""The example in the Triton language: one source, compiled by tilekit and by Triton."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from torch import Tensor

from benchmarks.configurations import table, tile_count
from benchmarks.device import Launch
from benchmarks.with_threads import Kernels

_EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "triton_matmul.py"
_TILES = table(
    "BM BN BK num_warps num_stages",
    (128, 256, 64, 8, 3),
    (256, 128, 64, 8, 4),
    (128, 128, 64, 4, 4),
)


@cache
def _kernel(language: str) -> Any:
    """The example with its imports of `tilekit.triton` giving `language`, and no other change."""
    scope: dict[str, Any] = {"__name__": _EXAMPLE.stem}
    exec(compile(_EXAMPLE.read_text().replace("tilekit.triton", language), _EXAMPLE, "exec"), scope)
    return scope["matmul"]


def _matmul(language: str, a: Tensor, b: Tensor, out: Tensor, **tiles: int) -> Launch:
    launch = _kernel(language)[(tile_count(out.shape, tiles),)]
    sizes = *out.shape, a.shape[1], a.stride(), b.stride(), out.stride()
    return partial(launch, a, b, out, *sizes, **tiles)


def kernels(language: str) -> Kernels:
    return {"pointer_matmul": (partial(_matmul, language), _TILES)}
