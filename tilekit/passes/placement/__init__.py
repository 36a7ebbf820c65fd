"""Decides where each tile lives: in which registers, and where in shared memory."""
