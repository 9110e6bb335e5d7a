"""Proofs about a model: its Lipschitz bound, certified radii and certified intervals.

    certifier.py      `Certifier`, the interface that runs one model on one graph and gives its proofs
    layered.py        the certifier of feedforward networks (`gcn`, `sage` and `poly`)
    certify.py        `certify`, from a model to its `Certificate`
    certificate.py    the fields of a certificate, and its statement in words
    lipschitz/        bounds on the Lipschitz constant, for the whole network and for each node
    robustness/       the certified radius (radius.py), certified intervals and collective certificates
    equilibrium/      the contraction proof and the certifier of fixed-point networks
    power_flow/       a `power_flow` model on one topology: its outputs, its intervals and its certificate
    rounding/         the float64 forward pass, and the bound on its rounding error

The package uses this notation:

    N       the number of nodes
    M, μ    the graph operator [N, N], such as GCN's normalised adjacency, and a proven bound μ ≥ ‖M‖
    W_ik    the weights [out, in] of layer i for hop k. A layer computes Σ_k M^k H W_ikᵀ + b
    s       the Lipschitz constant of the activation
    Δ       a perturbation of the inputs [N, columns]. Δ_u is its row for node u
    ‖·‖     the ℓ2 norm of all entries of a signal, or the spectral norm of a weight matrix or an operator
    |·|     the absolute value of each entry

A row of the outputs is a node, or a graph if the model pools. "Network units" are (x − offset) / input_scale for
inputs, and the values before `output_scale` is applied for outputs. Bounds and radii are in network units unless a
docstring says otherwise. Trusted columns cannot be perturbed, so no bound on a change counts them.

Two rules keep the bounds sound in floating point. Bounds are rounded outwards (`lipcore.numerics.rounding`). A
numerical search only proposes a candidate, which an inequality then verifies, so a poor search gives a loose bound and
never a wrong one.
"""
