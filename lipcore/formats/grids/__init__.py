"""Readers of power grid files. Each gives a graph of buses and a power-flow case.

grid.py               the model that both readers fill in
matpower.py           a MATPOWER case
matlab.py             the MATLAB syntax of such a case
pandapower.py         a pandapower network
pandapower_tables.py  the tables in its JSON file
transformers.py       its transformer models
"""
