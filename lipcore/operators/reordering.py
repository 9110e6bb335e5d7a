"""Node reordering for cache locality, so that consecutive rows of a sparse product read nearby memory."""

import numpy as np
from scipy.sparse import csr_array

from lipcore.graph.arrays import Ints


def by_hub(matrix: csr_array) -> Ints:
    """An order [N] that groups the nodes by their neighbour of highest degree, starting with the largest hub."""
    degrees = np.diff(matrix.indptr)
    rank = np.argsort(np.argsort(-degrees, kind="stable"))
    connected = np.flatnonzero(degrees)
    hub = rank.copy()
    hub[connected] = np.minimum.reduceat(rank[matrix.indices], matrix.indptr[connected])
    return np.lexsort((rank, hub))


def renumbered(matrix: csr_array, order: Ints) -> csr_array:
    """The square matrix with its rows and columns permuted, so that new node i is old node `order[i]`."""
    rows = matrix[order]
    result = csr_array((rows.data, np.argsort(order).astype(rows.indices.dtype)[rows.indices], rows.indptr), rows.shape)
    result.sort_indices()
    return result
