"""The typed stage graph of a run, its planner, and the runner."""
