"""The fast, differentiable product with a fixed sparse matrix, the same on CPU and CUDA."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

Propagate = Callable[[Tensor], Tensor]
"""h ↦ M h, for h of shape [N, width]. A batch of B signals is [N·B, width], with each node's rows together."""


class SparseProduct:
    """A matrix in CSR form on one device. Calling it multiplies a dense [N, width] tensor from the left.

    A row of the product is a weighted bag of rows, and `embedding_bag` computes that several times faster
    than `torch.sparse` does on a CPU.
    """

    def __init__(self, matrix: csr_array, *, symmetric: bool, device: torch.device, dtype: torch.dtype) -> None:
        self._matrix, self._symmetric = matrix, symmetric
        index_type = torch.int32 if matrix.nnz < 2**31 else torch.int64
        self._columns = torch.from_numpy(matrix.indices).to(device, index_type)
        self._row_starts = torch.from_numpy(matrix.indptr).to(device, index_type)
        self._values = torch.from_numpy(matrix.data).to(device, dtype)

    def __call__(self, dense: Tensor) -> Tensor:
        return cast("Tensor", _Multiply.apply(dense, self))  # type: ignore[no-untyped-call]

    def multiply(self, dense: Tensor) -> Tensor:
        """The product, outside autograd."""
        return embedding_bag(
            self._columns,
            dense.detach().reshape(len(self._row_starts) - 1, -1).contiguous(),
            self._row_starts,
            mode="sum",
            per_sample_weights=self._values,
            include_last_offset=True,
        ).view(dense.shape)

    @property
    def transpose(self) -> "SparseProduct":
        return self if self._symmetric else self._transpose

    @cached_property
    def _transpose(self) -> "SparseProduct":
        return self._like(self._matrix.T.tocsr())

    @cached_property
    def squared(self) -> "SparseProduct":
        """The product with the matrix of squared entries, which carries variances."""
        return self._like(csr_array(self._matrix.power(2)))

    def _like(self, matrix: csr_array) -> "SparseProduct":
        return SparseProduct(matrix, symmetric=self._symmetric, device=self._values.device, dtype=self._values.dtype)


class _Multiply(torch.autograd.Function):
    """Replaces the scatter in `embedding_bag`'s own backward pass with a product with the transpose."""

    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseProduct) -> Tensor:
        ctx.matrix = matrix
        return matrix.multiply(dense)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transpose.multiply(gradients[0]), None
