"""Decisions on which labels and words the outputs may show."""
