"""Models from PyTorch Geometric, and back."""
