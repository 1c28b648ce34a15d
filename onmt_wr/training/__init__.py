"""Training a model: from a run's configuration and corpora to checkpoints."""
