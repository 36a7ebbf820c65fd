"""What all languages share: `Tile`, operands, printing, `static_*` and linked calls."""
