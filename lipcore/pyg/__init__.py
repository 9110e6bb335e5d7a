"""Import of models from PyTorch Geometric, and export to it."""
