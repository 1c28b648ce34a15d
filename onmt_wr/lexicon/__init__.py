"""Word alignment, and the word translations that are estimated from it."""
