"""How pickles spell tilekit's own objects, so that moving a module breaks no stored kernel.

A new pickle spells a public object by its public path. Format 1 spelled the module that defined
it, so those names are translated as they are read.
"""

from __future__ import annotations

import functools
import importlib
from types import FunctionType, ModuleType

_PUBLIC_PACKAGES = ("tilekit", "tilekit.simt", "tilekit.tune", "tilekit.compilation")

# The package in format 1, the package now, and the modules that moved from one to the other.
_MOVES = (
    ("ir", "ir.ops", "thread_memory"),
    ("language", "signature", "annotations postponed"),
    ("language", "tiles", "grid"),
    ("language", "tiles.compute", "arithmetic bitwise casts comparisons factories math_functions"),
    ("language", "tiles.compute", "matrices reductions scans shapes sorting subtiles"),
    ("language", "tiles.memory", "array atomics gathering raw_memory tile_access tiled_view"),
    ("runtime", "programs", "binaries timeout"),
    ("runtime.arguments", "signature", "fingerprints parameter_list"),
    ("simt", "simt.arrays", "indexing memory"),
    ("simt", "simt.host", "device_arrays devices streams"),
    ("simt", "simt.numbers", "arithmetic math_functions scalars"),
)
_MODULES = {
    "tilekit.language.signature": "tilekit.signature.types",
    "tilekit.runtime.tile_kernel": "tilekit.tiles.kernel",
    **{
        f"tilekit.{old}.{module}": f"tilekit.{new}.{module}"
        for old, new, modules in _MOVES
        for module in modules.split()
    },
}
# The names that did not follow their module.
_NAMES = {
    ("tilekit.language.array_list", "Known"): ("tilekit.signature.types", "AxisFacts"),
    ("tilekit.language.comparisons", "select"): ("tilekit.language.elementwise", "select"),
    ("tilekit.runtime.target", "Target"): ("tilekit.programs.target", "Target"),
    ("tilekit.simt.arrays", "Array"): ("tilekit.simt.arrays.array", "Array"),
    **{
        ("tilekit.simt.device_arrays", name): ("tilekit.simt", name)
        for name in ("pinned_array", "pinned_array_like")
    },
}


def current_name(module: str, name: str) -> tuple[str, str]:
    """The module and the name, today, of what a pickle calls `name` in `module`."""
    return _NAMES.get((module, name)) or (_MODULES.get(module, module), name)


def import_pickled_module(name: str) -> ModuleType | None:
    """Import a module that a pickle names, or give None for one of tilekit's that is gone.

    cloudpickle lists each submodule whose name a function happens to use for anything, such as
    `simt.views` for a global called `views`. It only imports those, and never reads the result.
    """
    try:
        return importlib.import_module(_MODULES.get(name, name))
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("tilekit."):
            raise
        return None


def public_path(value: object) -> str | None:
    """A path such as "tilekit.simt:threadIdx" for `pkgutil.resolve_name`, if `value` is public."""
    return _public_paths().get(id(value))


@functools.cache
def _public_paths() -> dict[int, str]:
    """By the `id` of each object, which its package keeps alive."""
    paths: dict[int, str] = {}
    methods: dict[int, str] = {}
    for package in map(importlib.import_module, _PUBLIC_PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}:{name}"
            if not isinstance(value, ModuleType):
                paths.setdefault(id(value), path)
            for key in vars(value) if isinstance(value, type) else ():
                if key[0] != "_" and isinstance(method := getattr(value, key), FunctionType):
                    methods.setdefault(id(method), f"{path}.{key}")
    return methods | paths
