"""The architectures. To add one, write a file like `equilibrium.py`, and give it a line in the table below."""

from lipcore.architectures.equilibrium import Equilibrium
from lipcore.architectures.layered import GCN, GraphSAGE, Polynomial
from lipcore.registry import ARCHITECTURES

ARCHITECTURES.update(
    gcn=GCN(),
    sage=GraphSAGE(),
    poly=Polynomial(),
    equilibrium=Equilibrium(),
)
