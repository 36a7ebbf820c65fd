"""Dispatches, loads and launches kernels, on a GPU or on the CPU target."""
