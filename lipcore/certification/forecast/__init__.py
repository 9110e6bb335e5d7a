"""The proofs for the parts of `lipcore.forecasting`.

fill.py        carries the errors of the present readings over to those that are filled in from them
intervals.py   intervals for a forecast that is held to a consensus
certifier.py   the certifier of such a forecast
"""
