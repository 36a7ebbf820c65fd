"""What Python's operators and built-in functions mean in a kernel."""
