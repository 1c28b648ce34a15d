"""Translation metrics, significance tests and score tables. Does not import torch."""
