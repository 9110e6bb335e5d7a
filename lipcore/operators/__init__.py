"""The propagation matrix M of a graph, a proven bound on its norm, and fast products with it."""
