"""Read files and in-memory data into tables of untyped cells, and write files atomically."""
