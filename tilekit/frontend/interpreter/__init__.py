"""Runs a function's blocks, inlining its calls and emitting structured IR."""
