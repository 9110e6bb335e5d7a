"""Floating-point soundness: the proofs hold for the numbers that are served, and not only in exact arithmetic.

forward.py        the float64 forward passes, and why each exists
float_error.py    a bound on their rounding error at each node
"""
