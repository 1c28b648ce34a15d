"""Atoms: indivisible tokens that a transform inserts into text and that `lossless` keeps whole.

An atom can occur anywhere in a line, with or without adjacent spaces. Its delimiter is U+FEFF,
which input normalization removes, so user input can never contain an atom.
"""

import re

ATOM_DELIMITER = "\ufeff"
# Group 1 of both patterns is the name of the atom.
ATOM = re.compile(f"{ATOM_DELIMITER}([a-z0-9_]+){ATOM_DELIMITER}")
ATOM_TOKEN = re.compile("｟([a-z0-9_]+)｠")


def atom(name: str) -> str:
    """Return the text form of an atom. `name` may contain only a to z, digits and underscores."""
    return f"{ATOM_DELIMITER}{name}{ATOM_DELIMITER}"


def atom_token(name: str) -> str:
    """Return the vocabulary token of an atom.

    The transform that inserts the atom must list this token in its `get_specials`.
    """
    return f"｟{name}｠"
