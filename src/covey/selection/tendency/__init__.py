"""Clustering tendency: whether the data has cluster structure."""
