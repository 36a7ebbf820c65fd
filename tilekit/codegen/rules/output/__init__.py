"""Lowers printing and failing: `ops` has the rules, and the other modules are their helpers."""
