"""Proofs about a model: its Lipschitz bound, certified radii and certified intervals."""
