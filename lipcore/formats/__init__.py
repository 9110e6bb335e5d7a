"""Readers that turn files and foreign objects into a checked graph."""
