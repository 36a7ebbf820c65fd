"""Arrays in a thread kernel."""
