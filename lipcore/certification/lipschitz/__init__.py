"""Upper and lower bounds on the Lipschitz constant of a network.

bounds.py         the global upper bounds: the envelope bound and the product of spectral norms
node_slopes.py    an upper bound for each node's outputs and margins, which the certified radius divides by
attained.py       a lower bound, from a pair of inputs that a search finds
"""
