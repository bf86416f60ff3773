"""Speed benchmarks. Each module lists its own in `BENCHMARKS`."""
