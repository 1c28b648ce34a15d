"""Downloading, importing, cleaning, splitting and pivoting of corpora. Does not import torch."""
