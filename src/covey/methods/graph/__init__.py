"""Methods on the k-nearest-neighbor graph."""
