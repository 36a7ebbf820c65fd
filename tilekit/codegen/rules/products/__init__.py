"""Matrix products. Each unit of `tilekit.units` has a module of the same name here."""
