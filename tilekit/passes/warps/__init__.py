"""Gives the warps and blocks of a kernel different jobs."""
