"""Numbers in a thread kernel: their types and their arithmetic."""
