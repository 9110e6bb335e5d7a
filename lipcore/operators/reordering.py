"""An order of the nodes in which successive rows of a sparse product read much the same memory."""

import numpy as np
from scipy.sparse import csr_array

from lipcore.graph.arrays import Ints


def by_hub(matrix: csr_array) -> Ints:
    """The nodes in groups that share their neighbour of highest degree, those of the largest hubs first."""
    degrees = np.diff(matrix.indptr)
    rank = np.argsort(np.argsort(-degrees, kind="stable"))
    joined = np.flatnonzero(degrees)
    hub = rank.copy()
    hub[joined] = np.minimum.reduceat(rank[matrix.indices], matrix.indptr[joined])
    return np.lexsort((rank, hub))


def renumbered(matrix: csr_array, order: Ints) -> csr_array:
    """The same square matrix, where node i is what was node order[i]."""
    rows = matrix[order]
    result = csr_array((rows.data, np.argsort(order).astype(rows.indices.dtype)[rows.indices], rows.indptr), rows.shape)
    result.sort_indices()
    return result
