"""The tile IR: dtypes, ops by family, a builder, a printer, a parser and a verifier."""
