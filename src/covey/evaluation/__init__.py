"""Validity indices, label comparison and curves across k."""
