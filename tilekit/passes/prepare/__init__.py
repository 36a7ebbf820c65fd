"""Passes that check and simplify a kernel before its schedule is chosen."""
