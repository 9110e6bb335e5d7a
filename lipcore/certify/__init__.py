"""Proven bounds and radii."""
