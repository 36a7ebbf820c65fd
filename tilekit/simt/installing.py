"""Makes `numba.cuda` give the thread language."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from tilekit.simt import types
from tilekit.simt.host.ndarray import DeviceNDArray
from tilekit.simt.whole.guvectorize import guvectorize
from tilekit.simt.whole.vectorize import vectorize
from tilekit.usage_errors import UsageTypeError

_STAND_IN = "tilekit.simt.numba_names"
_CUDA_MODULES = {
    "numba.cuda": "tilekit.simt",
    "numba.cuda.core": _STAND_IN,
    "numba.cuda.errors": f"{_STAND_IN}.errors",
    "numba.cuda.core.config": "tilekit.simt.config",
    "numba.cuda.extending": f"{_STAND_IN}.extending",
}
_OTHER_MODULES = {
    **dict.fromkeys(("numba", "numba.core", "numba.np"), _STAND_IN),
    **dict.fromkeys(("numba.types", "numba.core.types"), types.__name__),
    **dict.fromkeys(("numba.config", "numba.core.config"), "tilekit.simt.config"),
    "numba.np.numpy_support": types.__name__,
}


@functools.cache
def install() -> None:
    """From now on `from numba import cuda` gives this module, with or without Numba installed.

    An installed Numba goes on compiling for the CPU. Without one, its `njit` gives plain Python.
    """
    from tilekit.redirects import redirect_imports

    has_numba = importlib.util.find_spec("numba") is not None
    modules = _CUDA_MODULES if has_numba else _CUDA_MODULES | _OTHER_MODULES
    # numba-cuda's own import hook would recurse without end on a module that tilekit lacks.
    sys.meta_path[:] = [hook for hook in sys.meta_path if type(hook).__name__ != "NumbaCudaFinder"]
    redirect_imports(modules)
    for name in modules:  # This makes each an attribute of its package.
        importlib.import_module(name)
    if has_numba:
        _extend_numba()


def _extend_numba() -> None:
    """Have Numba's `vectorize` and `guvectorize` hand the target "cuda" to ours."""
    import numba
    from numba.np.ufunc import GUVectorize, Vectorize

    for theirs, ours in ((Vectorize, vectorize), (GUVectorize, guvectorize)):
        theirs.target_registry.ondemand.pop("cuda", None)
        theirs.target_registry.pop("cuda", None)
        theirs.target_registry["cuda"] = functools.partial(_UFuncBuilder, ours)

    @numba.extending.typeof_impl.register(DeviceNDArray)
    def typeof(array: DeviceNDArray, context: object) -> Any:
        layout = types.typeof(array).layout
        return numba.types.Array(numba.from_dtype(array.dtype), array.ndim, layout)


class _UFuncBuilder:
    """What Numba's decorators expect of a target. It collects the signatures for `decorator`."""

    def __init__(self, decorator: Callable[..., Any], function: Any, *layout: str, **given: Any):
        self._signatures: list[Any] = []
        self._function, self._layout, self._options = function, layout, given["targetoptions"]
        self._decorator = decorator
        if given.get("writable_args"):
            raise UsageTypeError("writable_args is not supported for the target 'cuda'")

    def add(self, signature: Any) -> None:
        self._signatures.append(signature)

    def disable_compile(self) -> None:
        """Does nothing: a ufunc with signatures never compiles for others."""

    def build_ufunc(self) -> Any:
        return self._decorator(self._signatures, *self._layout, **self._options)(self._function)
