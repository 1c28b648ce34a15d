"""Scoring of an experiment, and its report as a page, tables and figures."""
