"""Questions that passes ask about a kernel, and helpers for rewriting one."""
