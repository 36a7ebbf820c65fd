"""Gluon is out of scope. Libraries that have a fallback catch the error."""

raise ModuleNotFoundError(
    "Gluon is out of scope: tilekit has no triton.experimental", name=__name__
)
