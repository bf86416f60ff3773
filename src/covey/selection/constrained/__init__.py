"""Model selection under size limits, spatial contiguity or known labels."""
