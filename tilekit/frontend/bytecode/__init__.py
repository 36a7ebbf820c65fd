"""Decodes a function's bytecode into blocks, and finds its loops and branches."""
