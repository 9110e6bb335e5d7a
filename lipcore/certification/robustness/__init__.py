"""Local robustness: what a bounded perturbation can do to the outputs at one input.

radius.py                  the certified radius of each predicted class
intervals.py               certified output intervals, the tightest that the next three methods give
interval_propagation.py    interval bound propagation (IBP)
linear_relaxation.py       a CROWN-style linear relaxation, with a backward pass for each output
envelope.py                bounds that hold at any input, as a sum with one term for each node
explain.py                 the nodes whose perturbation can move an output most
budget.py                  certified accuracy and RMSE, when one perturbation attacks all nodes together
collective.py              the collective certificate: how many nodes one ℓ2 perturbation can flip
influence.py               the matrix of influences between nodes that the previous two use
"""
