"""Option schema, parsing of YAML and flags, `auto` values and validation."""
