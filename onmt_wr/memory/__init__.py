"""Translation memories: reading, indexing, and the lookup of exact and fuzzy matches."""
