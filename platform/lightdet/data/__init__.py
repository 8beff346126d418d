"""Datasets: reading, checking, caching and augmenting them. Nothing here writes to a dataset."""
