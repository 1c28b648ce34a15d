"""Expansion of an experiment file into cells and their stage graphs, and the scheduler."""
