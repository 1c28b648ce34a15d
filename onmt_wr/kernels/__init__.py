"""Tensor operations that are faster than torch's, and hardware detection."""
