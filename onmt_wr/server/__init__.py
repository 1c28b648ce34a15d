"""The HTTP server. It uses OpenNMT-py's config format, and the protocols in `protocols`."""
