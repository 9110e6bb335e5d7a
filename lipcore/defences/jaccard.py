"""GCN-Jaccard (Wu et al., "Adversarial Examples for Graph Data: Deep Insights into Attack and Defense").

An edge is dropped where its nodes' readings are unalike. The readings are real numbers, so likeness is their cosine,
in raw units. It is measured again for every input.
"""

from dataclasses import replace

import numpy as np

from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Edges
from lipcore.numerics.rounding import Floats
from lipcore.operators.sparse import SparseOperator
from lipcore.options.training import Options

_EDGES_AT_ONCE = 512
"""Few enough that the rows gathered stay in the processor's cache."""


def cosines(x: Array, index: Ints) -> Floats:
    """For each pair of nodes in `index`, [2, E]. A row of zeros has a cosine of 0 with every row."""
    rows = x.astype(np.float64)
    lengths = np.sqrt(np.einsum("nf,nf->n", rows, rows))
    rows /= np.where(lengths > 0, lengths, 1)[:, None]
    parts = np.array_split(index, 1 + index.shape[1] // _EDGES_AT_ONCE, axis=1)
    return np.concatenate([np.einsum("ef,ef->e", rows[sources], rows[targets]) for sources, targets in parts])


def pruned_operator(options: Options, edges: Edges, x: Array, *, alike: Floats | None = None) -> SparseOperator:
    """M on the edges that are kept, among them all self-loops. `alike` is each edge's cosine, if that is known."""
    alike = cosines(x, edges.index) if alike is None else alike
    assert options.jaccard_threshold is not None
    kept = (alike >= options.jaccard_threshold) | (edges.index[0] == edges.index[1])
    pruned = replace(edges, index=edges.index[:, kept], weight=edges.weight[kept], attr=None)
    return SparseOperator(pruned, options.normalisation)
