"""Fast assembly of sparse matrices whose structure stays the same from one call to the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lipcore.numerics.rounding import Floats


class Pattern:
    """Sums weighted values into fixed positions. Entries of weight 0 are left out of the structure."""

    def __init__(
        self, rows: NDArray[np.int64], columns: NDArray[np.int64], weights: Floats, shape: tuple[int, int]
    ) -> None:
        self._shape = shape
        self._kept = np.flatnonzero(weights)
        self._weights = weights[self._kept]
        keys, self._slots = np.unique((columns * shape[0] + rows)[self._kept], return_inverse=True)
        self._indices = (keys % shape[0]).astype(np.int32)
        self._starts = np.searchsorted(keys, np.arange(shape[1] + 1) * shape[0]).astype(np.int32)

    def fill(self, values: Floats) -> "sparse.csc_array[np.float64]":
        data = np.bincount(self._slots, values[self._kept] * self._weights, len(self._indices)).astype(np.float64)
        return sparse.csc_array((data, self._indices, self._starts), shape=self._shape)


def equal_rows(values: Floats, columns: NDArray[np.int64], width: int) -> "sparse.csr_array[np.float64]":
    """Return the matrix whose row i has `values[i]` at `columns[i]`. Both are [rows, entries in a row]."""
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel().astype(np.int32), starts), shape=(len(values), width))


def times(matrix: "sparse.csr_array[Any] | sparse.csc_array[Any]", dense: NDArray[Any]) -> NDArray[Any]:
    """Return the dense product. SciPy's type hints cannot tell that it is dense."""
    return np.asarray(matrix @ dense)
