"""Distance metrics, and tiled kernels that compute distances between rows."""
