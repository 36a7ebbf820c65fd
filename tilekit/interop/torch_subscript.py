"""What `kernel[grid](...)` means while `torch.compile` traces it: a launch inside the graph.

Dynamo traces the functions here, so they keep to the Python that it understands. This module does
not import torch until then.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def join_graphs(cls: type, subscript: Callable[..., Any] | None = None) -> None:
    """Have Dynamo trace `subscript`, or `_subscript`, in place of `cls.__getitem__`.

    Asking `torch.compiler.is_compiling` instead would slow down every launch outside a graph.
    """
    vars(cls)["__getitem__"]._torchdynamo_inline = subscript or _subscript


def _subscript(kernel: Any, grid: Any) -> Callable[..., None]:
    return functools.partial(_launch, kernel, grid)


def _launch(kernel: Any, grid: Any, /, *args: Any, **kwargs: Any) -> None:
    from tilekit.interop.torch import fits_in_graph, launch_in_graph

    if fits_in_graph((*args, *kwargs.values())):
        launch_in_graph(kernel, grid, args, kwargs)
    else:  # This breaks the graph.
        kernel.dispatch(None, (grid,), *args, **kwargs)
