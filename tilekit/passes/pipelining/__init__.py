"""Moves loads and products earlier or later, so that they overlap."""
