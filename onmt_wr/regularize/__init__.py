"""Word regularization on plain tensors. This package does not import OpenNMT-py."""
