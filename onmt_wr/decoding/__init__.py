"""Translation of raw text with a checkpoint: search, constraints, rescoring and output checks."""
