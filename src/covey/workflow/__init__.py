"""The end-to-end workflow: cluster(), load() and their result types."""
