"""Chooses the unit that runs each matrix product, and the threads of a block."""
