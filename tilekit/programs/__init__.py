"""Builds, links and caches a `Program`. Nothing here loads or launches one."""
