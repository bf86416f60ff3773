"""Benchmarks of Covey against baseline libraries."""
