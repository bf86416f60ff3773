"""Typed tables: loading, type inference, RFM aggregation and output."""
