"""The request handlers, with one module for each protocol."""
