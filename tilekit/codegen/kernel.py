"""Emits a whole kernel."""

from __future__ import annotations

import importlib
import pkgutil

from tilekit.codegen import rules
from tilekit.codegen.emitter import Emitter
from tilekit.codegen.target import Target

for _module in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}."):
    importlib.import_module(_module.name)  # Importing a rule is what registers it.


def emit_kernel(target: Target) -> str:
    """The LLVM IR of `target.kernel`, on which the passes have run. The kernel is left as it is."""
    emit = Emitter(target)
    for position, parameter in enumerate(target.kernel.parameters):
        emit.fragments[parameter.value] = {0: target.parameter(position)}
    emit.inline(target.kernel.body)
    return target.finish()
