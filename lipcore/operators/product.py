"""The differentiable product of a fixed sparse matrix with a dense signal (SpMM), on CPU and CUDA."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from lipcore.cache import cached_attribute, memoize

Propagate = Callable[[Tensor], Tensor]
"""h ↦ M h, for h of shape [N, width]. A batch of B signals is [N·B, width], with each node's rows together."""

_DENSE_SPEED = 20
"""How many dense multiplications take as long as one sparse multiplication."""
_CALL_ENTRIES = 500
"""The overhead of one call, in sparse multiplications."""


def repeat(propagate: Propagate, signal: Tensor, count: int) -> Tensor:
    """M^count h, for h = `signal`."""
    if count > 1 and isinstance(propagate, SparseProduct) and (power := propagate.dense_power(count)) is not None:
        return (power @ signal.reshape(len(power), -1)).view(signal.shape)
    for _ in range(count):
        signal = propagate(signal)
    return signal


@cache
def _has_mkl() -> bool:
    """Whether MKL is available. This also triggers, and hides, PyTorch's one-time warning about sparse tensors."""
    with warnings.catch_warnings(action="ignore"):
        torch.ones(1, 1).to_sparse_csr()
    return bool(torch.backends.mkl.is_available())  # type: ignore[no-untyped-call, unused-ignore]


class SparseProduct:
    """A matrix in CSR form on one device. Calling it multiplies a dense [N, width] tensor from the left.

    A row of the product is a weighted bag of rows, and `embedding_bag` computes that several times faster
    than `torch.sparse` does on a CPU. It has no fast kernel for float64, where MKL's is the quicker.
    """

    def __init__(self, matrix: csr_array, *, symmetric: bool, device: torch.device, dtype: torch.dtype) -> None:
        self._matrix = matrix
        self._symmetric = symmetric
        index_type = torch.int32 if matrix.nnz < 2**31 else torch.int64
        self._columns = torch.from_numpy(matrix.indices).to(device, index_type)
        self._row_starts = torch.from_numpy(matrix.indptr).to(device, index_type)
        self._values = torch.from_numpy(matrix.data).to(device, dtype)
        self._for_mkl: Tensor | None = None
        if dtype == torch.float64 and device.type == "cpu" and matrix.nnz and _has_mkl():
            with torch.inference_mode(False):
                parts = (self._row_starts, self._columns, self._values)
                self._for_mkl = torch.sparse_csr_tensor(*parts, matrix.shape, check_invariants=False)

    def __call__(self, dense: Tensor) -> Tensor:
        if not dense.requires_grad:
            return self.multiply(dense)
        return cast("Tensor", _Multiply.apply(dense, self))  # type: ignore[no-untyped-call]

    def multiply(self, dense: Tensor) -> Tensor:
        """The product, outside autograd."""
        if self._for_mkl is not None:
            rows, columns = self._matrix.shape
            signal = (dense.detach() if dense.requires_grad else dense).contiguous()
            if batch := signal.shape[0] != columns:
                signal = signal.view(columns, -1)
            result = signal.new_empty((rows, signal.shape[1])).addmm_(self._for_mkl, signal, beta=0)
            return result.view(-1, dense.shape[-1]) if batch else result
        return embedding_bag(
            self._columns,
            dense.detach().reshape(self._matrix.shape[1], -1).contiguous(),
            self._row_starts,
            mode="sum",
            per_sample_weights=self._values,
            include_last_offset=True,
        ).view(-1, dense.shape[-1])

    @torch.inference_mode(False)
    def dense_power(self, count: int) -> Tensor | None:
        """M^count as a dense matrix, if one product with it is faster than `count` sparse ones.

        It is never used in float64, because the certificates count the roundings of the sparse products.
        """
        matrix = self._matrix
        is_faster = matrix.shape[0] ** 2 <= min(_DENSE_SPEED * count * (matrix.nnz + _CALL_ENTRIES), 2**20)
        if self._values.dtype != torch.float32 or not is_faster:
            return None
        return memoize(self, ("power", count), lambda: self._dense_power(count))

    def _dense_power(self, count: int) -> Tensor:
        power = torch.linalg.matrix_power(torch.from_numpy(self._matrix.toarray()), count)
        # Subnormal numbers are very slow.
        return cast("Tensor", power.where(power > 1e-15 * power.max(), 0).to(self._values))

    @property
    def transpose(self) -> "SparseProduct":
        return self if self._symmetric else self._transpose

    @cached_attribute
    def _transpose(self) -> "SparseProduct":
        return self._like(self._matrix.T.tocsr())

    @cached_attribute
    def squared(self) -> "SparseProduct":
        """The product with the matrix of squared entries, which propagates variances."""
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
