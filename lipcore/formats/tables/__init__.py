"""Readings, nodes and edges from CSV and Parquet tables."""
