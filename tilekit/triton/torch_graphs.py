"""Puts launches of Triton kernels in torch's graphs, through the operator of `tilekit.interop`.

The operator runs the kernel as an eager launch would, tuning included. A graph cannot hold a grid
function, so it holds the grid of every configuration. Dynamo traces `launch`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import torch

from tilekit.errors import TileError
from tilekit.interop import templates
from tilekit.interop.graphs import Choosing
from tilekit.interop.torch import admit, by_name, fits_in_graph, likely_value, record, specialize
from tilekit.passes.analysis.aliasing import written_parameters
from tilekit.runtime.launchable import by_id
from tilekit.runtime.target import current_target
from tilekit.triton.kernels import JITFunction, KernelInterface
from tilekit.triton.language import dtypes
from tilekit.triton.language.constants import constexpr, unwrapped
from tilekit.triton.runtime.autotuner import Autotuner, Heuristics
from tilekit.usage_errors import LaunchError

Named = dict[str, Any]

# A graph carries strings, but none of our objects.
_DTYPE, _FUNCTION = "\0dtype ", "\0jit "


def launch(kernel: Any, grid: Any, args: Sequence[Any], kwargs: Named) -> Any:
    """Add a launch to the graph, or break the graph if the operator cannot stand for it."""
    encoded = _encoded(tuple(args))
    keywords = {name: _encoded(value) for name, value in kwargs.items()}
    if not (_is_plain(kernel) and fits_in_graph((*encoded, *keywords.values()))):
        return _launch_eagerly(kernel, grid, args, kwargs)
    grids = [grid(named) for named in _variants(kernel, args, kwargs)] if callable(grid) else [grid]
    keywords = {name: by_name(value) for name, value in keywords.items()}
    return _launch_by_id(id(kernel), grids, by_name(encoded), keywords)


@torch.compiler.disable
def _launch_eagerly(kernel: Any, grid: Any, args: Sequence[Any], kwargs: Named) -> Any:
    return kernel.run(*args, grid=grid, warmup=False, **kwargs)


def _is_plain(kernel: Any) -> bool:
    """Whether a launch runs no hook of the user's, which could write any tensor."""
    if isinstance(kernel, JITFunction):
        return not kernel.pre_run_hooks
    if isinstance(kernel, Autotuner):
        hooks = [config.pre_hook is not None for config in kernel.configs]
        if any(hooks) or kernel.user_defined_pre_hook or kernel.user_defined_post_hook:
            return False
    return isinstance(kernel, (Autotuner, Heuristics)) and _is_plain(kernel.fn)


def _variants(kernel: Any, args: Sequence[Any], kwargs: Named) -> list[Named]:
    """All the arguments and options by name, for each configuration that may be chosen."""
    if isinstance(kernel, Autotuner):
        each = [_variants(kernel.fn, args, {**kwargs, **c.all_kwargs()}) for c in kernel.configs]
        return [named for variants in each for named in variants]
    named = {**dict(zip(kernel.arg_names, args)), **kwargs}
    if isinstance(kernel, Heuristics):
        kwargs = dict(kwargs)
        for name, function in kernel.values.items():
            named[name] = kwargs[name] = function(named)
        return _variants(kernel.fn, args, kwargs)
    defaults = zip(reversed(kernel.arg_names), reversed(kernel.fn.__defaults__ or ()))
    return [{**dict(defaults), **named}]


def _encoded(value: Any) -> Any:
    if isinstance(value, constexpr):
        return _encoded(value.value)
    if type(value) in (tuple, torch.Size):
        return tuple([_encoded(item) for item in value])
    if type(value) is dtypes.dtype:
        return _DTYPE + value.name
    return _FUNCTION + str(id(value)) if isinstance(value, KernelInterface) else value


def _decoded(leaf: Any) -> Any:
    if isinstance(leaf, str) and leaf.startswith(_DTYPE):
        return dtypes.dtype(leaf.removeprefix(_DTYPE))
    if isinstance(leaf, str) and leaf.startswith(_FUNCTION):
        return by_id[int(leaf.removeprefix(_FUNCTION))]
    return admit(leaf)


@dataclasses.dataclass(frozen=True)
class _Launch(Choosing):
    """A kernel whose last arguments are `keywords`. The values of `telling` tell its variants."""

    kernel: KernelInterface
    keywords: tuple[str, ...]
    telling: tuple[str, ...]
    variants: tuple[str, ...]

    def dispatch_bound(self, stream: Any, shape: tuple[Any, ...], args: Sequence[Any]) -> None:
        count = len(args) - len(self.keywords)
        self.kernel[shape[0]](*args[:count], **dict(zip(self.keywords, args[count:])))

    def dispatch_among(self, grids: Sequence[Any], args: Sequence[Any]) -> None:
        def grid(named: Named) -> Any:
            if (variant := _variant_text(self.telling, named)) not in self.variants:
                message = "the autotuner chose a configuration that is not among its `configs`"
                raise LaunchError(message, hint="launch this kernel under torch.compiler.disable")
            return grids[self.variants.index(variant)]

        self.dispatch_bound(None, (grid,), args)


def _variant_text(names: Sequence[str], named: Named) -> str:
    return repr([unwrapped(named.get(name)) for name in names])


@torch.compiler.allow_in_graph
def _launch_by_id(kernel_id: int, grids: list[Any], args: tuple[Any, ...], kwargs: Named) -> None:
    """The launch, hidden from Dynamo, which calls it with fake tensors and symbolic numbers."""
    kernel = function = by_id[kernel_id]
    args, values = templates.map_leaves(_decoded, (args, tuple(kwargs.values())))
    tuned = set[str]()
    while not isinstance(function, JITFunction):
        tuned.update(*(config.kwargs for config in getattr(function, "configs", ())))
        function = function.fn
    telling = tuple(p.name for p in function.params if p.is_constexpr or p.name in tuned)
    variants = [
        named | {n: templates.map_leaves(specialize, named[n]) for n in telling if n in named}
        for named in _variants(kernel, args, dict(zip(kwargs, values)))
    ]
    texts = tuple(_variant_text(telling, named) for named in variants)
    inspect = functools.partial(_inspect, function, dict(zip(texts, variants)))
    record(_Launch(kernel, tuple(kwargs), telling, texts), grids, (*args, *values), inspect)


def _inspect(
    function: JITFunction, variants: dict[str, Named], parts: Sequence[Any], examples: Sequence[Any]
) -> tuple[object, set[Any]]:
    """A description of the kernel, and the stand-ins that any of its variants may write."""
    stand_ins = {id(part): example for part, example in zip(parts, examples)}
    addresses, errors = set[int](), []

    def concrete(leaf: Any) -> Any:
        return stand_ins.get(id(leaf), leaf) if torch.is_tensor(leaf) else likely_value(leaf)

    for named in variants.values():
        variant, args = function.variant_for(
            **{name: templates.map_leaves(concrete, value) for name, value in named.items()}
        )
        try:  # Unspecialized, since the graph also runs on other integers.
            arguments = variant.read_arguments(args, specialize=False)
            traced = variant.trace(arguments.signature, current_target().arch)
        except TileError as error:  # Tuning may skip or prune such a configuration.
            errors.append(error)
        else:
            written = written_parameters(traced.kernel)
            views: list[Any] = [view for path, view in arguments.views() if path in written]
            addresses.update(view.address for view in views)
    if len(errors) == len(variants):
        raise errors[0]
    written_views = {each for each in examples if getattr(each, "pointer", None) in addresses}
    return (repr(function), list(variants)), written_views
