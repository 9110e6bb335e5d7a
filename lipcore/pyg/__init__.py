"""Imports models from PyTorch Geometric, and exports models to it.

tracing.py      `from_pyg`: imports a live module by tracing one forward pass
steps.py        identifies the activation and the pooling between two traced layers
description.py  imports a state dict, given a description of its layers
state_dict.py   reads the tensors of each layer
folding.py      merges the layers that have no activation between them
calling.py      calls a user's module, whatever the signature of its `forward`
comparison.py   checks that the imported model computes what the module does
export.py       `to_pyg`: exports a layered model
plain.py        the exported module, which needs only torch and PyG
"""
