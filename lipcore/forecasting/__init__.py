"""The parts that a forecast has around its network, so that it stays useful when sensors break or die.

    imputation.py   fills in missing readings, and names the sensors that disagree with their peers
    consensus.py    holds each forecast near estimates from disjoint groups of other sensors
    quantiles.py    the widths of a statistical band that follows the input
    parts.py        all of these together, as a model holds and stores them

`lipcore.training.forecasting` fits them, and `lipcore.certification.forecast` proves the intervals.
"""
