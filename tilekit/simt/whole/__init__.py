"""Whole-array programming: `vectorize`, `guvectorize` and `reduce`."""
