"""Lines, languages, scripts, markup and sentence splitting. Does not import torch."""
