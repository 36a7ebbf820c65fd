"""Questions that passes ask about a kernel, and the means to rewrite one."""
