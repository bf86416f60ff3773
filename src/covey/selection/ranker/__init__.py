"""The learned ranking of candidate clusterings."""
