"""Kernel infrastructure: JIT compilation, SIMD, threads, memory budget and progress."""
