"""The identity of a run: its directory, fingerprint, start mode and stored formats."""
