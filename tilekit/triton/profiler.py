"""Proton is out of scope. Libraries that have a fallback catch the error."""

raise ModuleNotFoundError("Proton is out of scope: tilekit has no triton.profiler", name=__name__)
