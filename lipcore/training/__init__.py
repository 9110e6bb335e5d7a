"""Training under a Lipschitz constraint. `fit.py` is the entry point."""
