"""Tokenized corpora, vocabularies and batches."""
