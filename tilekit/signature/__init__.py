"""What a kernel assumes about its arguments, and how that becomes IR parameters."""
