"""Readers of power grid files. Each gives a graph of buses and a power-flow case.

grid.py               the model that both readers fill in
matpower.py           a MATPOWER case
matpower_columns.py   the names of its columns
matlab.py             the MATLAB statements of such a case
matlab_expressions.py the expressions in them
matlab_arithmetic.py  the operators and functions, and the limit on their work
pandapower.py         a pandapower network
pandapower_tables.py  the tables in its JSON file
transformers.py       its transformer models
"""
