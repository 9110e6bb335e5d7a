"""The checked graph, its operator M, and products with M."""
