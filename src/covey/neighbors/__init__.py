"""Spatial index, nearest-neighbor and radius searches, and minimum spanning trees."""
