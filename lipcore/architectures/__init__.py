"""The architectures. Each says how its network is trained, stored, certified and attacked.

To add one, subclass `Architecture` in a new file, and register it below. The forward passes are in `lipcore.networks`.

- `base.py`: `Architecture`, the interface.
- `layered.py`: `gcn`, `sage` and `poly`.
- `fault_tolerant.py`: any of those three, held to a consensus of other sensors.
- `power_flow.py`: `poly`, added to a linear path for each topology of a grid.
- `equilibrium.py`: the fixed-point network.
"""

from lipcore.architectures.equilibrium import Equilibrium
from lipcore.architectures.fault_tolerant import FaultTolerant
from lipcore.architectures.layered import GCN, GraphSAGE, Polynomial
from lipcore.architectures.power_flow import PowerFlow
from lipcore.registry import ARCHITECTURES, VARIANTS

ARCHITECTURES.update(
    gcn=GCN(),
    sage=GraphSAGE(),
    poly=Polynomial(),
    equilibrium=Equilibrium(),
)
VARIANTS.update(faults=FaultTolerant(), power_flow=PowerFlow())
