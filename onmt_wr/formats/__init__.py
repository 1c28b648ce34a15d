"""One parser for each file format, shared by import and translation. No torch."""
