"""Trainable parameters that are kept under the Lipschitz bound: by DFB projection, or by being orthogonal."""
