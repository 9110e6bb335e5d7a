"""The graph operator M [N, N] that message passing multiplies by, such as GCN's normalised adjacency matrix.

M[v, u] is the weight with which node v receives from node u. The proofs also need μ, an upper bound on its spectral
norm.

    base.py               `Operator`, the interface that networks and proofs use
    sparse.py             the usual M: the adjacency matrix under each normalisation
    low_rank.py           the low-rank M of the SVD defence
    pooling.py            M together with sum or mean pooling, for graph-level tasks
    neighbourhood.py      M on the k-hop subgraph of some nodes
    cache.py              `operator_for`, which builds an operator or finds it in the cache
    product.py            the differentiable sparse-dense product M h
    message_passing.py    gather and scatter, for networks that compute a message on each edge
    reordering.py         a node order that makes the product cache-friendly
    spectral_norm.py      the proof of μ ≥ ‖M‖
    row_products.py       each node's Gram matrix of the rows of M^k, for per-node Lipschitz bounds
    overlaps.py           the blocked computation of those Gram matrices
    powers.py             whole rows of |M|^k, for bounds with one term for each node
"""
