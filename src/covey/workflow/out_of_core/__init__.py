"""Clustering of tables that exceed memory: sample, refit on all rows, and label in chunks."""
