"""The tile language, whose public names are those of `tilekit` itself."""
