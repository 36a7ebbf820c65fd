"""Functions that make tiles from tiles."""
