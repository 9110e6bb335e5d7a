"""The electrical model of a power grid.

case.py          the power-flow case: buses, branches and devices, and its stored form
case_changes.py  the outages and other differences between two cases
"""
