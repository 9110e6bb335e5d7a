"""Checked access to the tensors of a model's file. Each fault raises `ValueError` or `KeyError`."""

import numpy as np
import torch

from lipcore.graph.arrays import Array, Ints


class TensorReader:
    """Hands each tensor out once, so that those which nothing understood are left over at the end."""

    def __init__(self, tensors: dict[str, Array]) -> None:
        self.left = tensors
        self.nodes: int | None = None
        """The number of rows that all per-node tensors have, once one has been taken."""

    @property
    def inputs(self) -> int:
        return len(self.left["input_scale"])

    @property
    def outputs(self) -> int:
        return len(self.left["output_scale"])

    def take(self, name: str, *shape: int) -> Array:
        tensor = self.left.pop(name)
        if tensor.dtype != np.float32 or tensor.shape != shape or not tensor.size:
            raise ValueError(f"{name} is {tensor.dtype} {list(tensor.shape)}, not float32 {list(shape)}")
        if not np.isfinite(tensor).all() or (name.endswith("_scale") and (tensor <= 0).any()):
            raise ValueError(f"{name} has an entry that is not finite, or a scale that is not positive")
        return tensor.copy()

    def indices(self, name: str, limit: int, *shape: int) -> Ints:
        """Whole numbers from 0 to just under `limit`."""
        tensor = self.left.pop(name)
        if tensor.dtype != np.int64 or tensor.shape != shape or not tensor.size:
            raise ValueError(f"{name} is {tensor.dtype} {list(tensor.shape)}, not int64 {list(shape)}")
        if tensor.min() < 0 or tensor.max() >= limit:
            raise ValueError(f"{name} has an entry outside 0 to {limit - 1}")
        return tensor.copy()

    def rows(self, name: str, width: int) -> Array:
        """One row for each node."""
        self.nodes = self.nodes or len(self.left[name])
        return self.take(name, self.nodes, width)

    def row_or_rows(self, name: str, width: int) -> Array:
        return self.rows(name, width) if self.left[name].ndim == 2 else self.take(name, width)

    def weights(self, name: str, *shape: int) -> torch.Tensor:
        return torch.from_numpy(self.take(name, *shape))
