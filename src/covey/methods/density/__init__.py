"""Density-based clustering: DBSCAN, HDBSCAN, mean shift and density peaks."""
