"""What a kernel's variables hold while it is traced, and what it has read from the host."""
