"""Hierarchical clustering: agglomerative and divisive methods, and their dendrograms."""
