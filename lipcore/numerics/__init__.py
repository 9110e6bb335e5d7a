"""Numerical tools that know nothing of graphs: directed rounding, proven matrix norms, and Adam."""
