"""Arrays, and the functions that move tiles to and from them."""
