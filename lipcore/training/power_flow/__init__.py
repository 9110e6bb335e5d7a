"""Training for the task `power_flow`, from a case alone.

plan.py       checks the data and the options, and chooses the outages to train on and to hold out
examples.py   solves the scenarios of each topology, with what its linear path makes of them
objective.py  the loss: each mini-batch is one topology, on its own operator
fit.py        trains the network on what the linear paths leave, and fits the branch readout
scores.py     the errors of the model, of the linear path alone and of a DC power flow, and the statistical bands
"""
