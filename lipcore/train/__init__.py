"""Training under a Lipschitz constraint."""
