"""The electrical model of a power grid, its AC power flow, and proofs about it. Nothing here needs torch.

case.py             the power-flow case: buses, branches and devices, and its stored form
case_changes.py     the outages and other differences between two cases
system.py           a case compiled into arrays, and the layout of its state and equations
topology.py         a system with some branches out: islands, the graph's edges and branch flows
operating_point.py  the equations and their Jacobian at one state
newton.py           the AC power flow
dc.py               the DC power flow
scenarios.py        seeded loads, dispatch and outages to train on
linear.py           the linear path of one topology, with its intervals and its norm
proof.py            the physical proof: `prove`, its guards, reasons and warnings
fixed_point.py      its enclosure of a solution, by Brouwer's theorem
slicing.py          a second attempt near voltage collapse, in slices of the tolerance
slab.py             the range of linear functions over one slice
remainder.py        the nonlinear terms of the equations, and their range over a box
inverse.py          an approximate inverse of the Jacobian, with a bound on its error
sparsity.py         assembly of sparse matrices with a fixed structure
"""
