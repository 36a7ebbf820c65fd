"""Passes for kernels that are written for single threads."""
