"""Word-level regularization and a fast small-data trainer for OpenNMT-py."""
