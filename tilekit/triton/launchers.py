"""Writes the functions that take a launch's arguments, with the kernel's own parameters.

CPython then binds the keywords itself, and only one Python call lies between `kernel[grid](...)`
and the native launcher.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Any

from tilekit.signature.parameter_list import binder
from tilekit.triton.launch_options import LaunchOptions

# The options that a launch gives, as pairs of a name and a value.
Given = tuple[tuple[str, Any], ...]


def launcher(name: str, signature: Signature, variants: Mapping[Given, Any]) -> Callable[..., Any]:
    """A function of `(grid, *args, **kwargs)`, which launches one of `variants`."""
    args = "".join(f"{each}, " for each in signature.parameters)
    named = ", ".join(f"{each!r}: {each}" for each in signature.parameters)
    grid = f"(__grid({{{named}}}) if __callable(__grid) else __grid)"
    launch = (
        f"__variant.start({grid}, ({args})) if (__variant := {_variant(signature)}).is_debug else "
        f"__variant._launch_bound(None, ({grid}, *__variant.rest_of_shape), {args})"
    )
    declared = [Parameter("__grid", Parameter.POSITIONAL_ONLY), *_with_options(signature)]
    return binder(name, declared, launch, {"__variants": variants, "__callable": callable})


def selector(name: str, signature: Signature, variants: Mapping[Given, Any]) -> Callable[..., Any]:
    """A function that gives the variant for a launch, and an argument for each parameter."""
    result = _variant(signature), list(signature.parameters)
    return binder(name, _with_options(signature), result, {"__variants": variants})


def _variant(signature: Signature) -> str:
    """A parameter such as `num_warps` is an option too."""
    shared = [name for name in signature.parameters if name in LaunchOptions._fields]
    return f"__variants[(*__options.items(), {''.join(f'({n!r}, {n}), ' for n in shared)})]"


def _with_options(signature: Signature) -> list[Parameter]:
    # `extern_libs` is a dict, which could not be part of a key.
    libraries = Parameter("extern_libs", Parameter.KEYWORD_ONLY, default=None)
    declared = {**signature.parameters}
    declared.setdefault(libraries.name, libraries)
    return [*declared.values(), Parameter("__options", Parameter.VAR_KEYWORD)]
