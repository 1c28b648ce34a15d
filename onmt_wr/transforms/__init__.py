"""Registered OpenNMT-py transforms, and the pipeline that applies them to text."""

# Importing OpenNMT-py imports the modules of this package, so its import must start first.
import onmt  # noqa: F401
