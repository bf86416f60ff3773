"""Merging, splitting and renaming clusters, in memory and in a run directory."""
