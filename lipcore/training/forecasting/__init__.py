"""Fits the parts of `lipcore.forecasting`. Each learns on training snapshots, and is tuned on validation ones.

history.py     the series, and which nodes move together in it
imputer.py     the donors of each node, and how long its own last reading stays useful
consensus.py   the estimates from groups of peers, and the margin
band.py        the quantile heads, and their calibration
parts.py       adds all but the band to a plan, before the network is trained
"""
