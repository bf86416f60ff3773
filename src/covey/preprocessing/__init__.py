"""Conversion of a typed table to features."""
