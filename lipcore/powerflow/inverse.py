"""An approximate inverse Z of the Jacobian, a few columns at a time, with a proof of how good it is.

Let m_j be the largest absolute entry in column j of Z, and let |I − J Z|_ij ≤ g · m_j for all i and j. For any vector p
put q = Σ m_j |p_j|, which bounds ‖Z p‖∞ and every sum of absolute terms behind it. Then ‖(I − J Z) p‖∞ ≤ g q. So the
inexactness of Z, like every other rounding error, acts as a small further tolerance κ on each scaled equation.
"""

from collections.abc import Iterator

import numpy as np

from lipcore.numerics.rounding import Floats, round_up
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.sparsity import times

BLOCK_ENTRIES = 2**17
"""The entries in one block of columns. Products with such a block stay in the processor's cache."""


class Inverse:
    """Run through `blocks` once. Only then are the other methods valid."""

    def __init__(self, point: OperatingPoint) -> None:
        self._point = point
        self.size = len(point.state)
        self.block_width = max(8, BLOCK_ENTRIES // self.size)
        self._largest = np.full(self.size, np.nan)
        self._residuals = np.full(self.size, np.nan)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield each range of columns, with those columns of Z [2n, k]."""
        for start in range(0, self.size, self.block_width):
            columns = slice(start, min(start + self.block_width, self.size))
            width = columns.stop - start
            solved = self._point.factors.solve(np.eye(self.size, width, -start, order="F"))
            block = np.ascontiguousarray(solved)
            residual = times(self._point.jacobian, block)
            residual[columns] -= np.eye(width)
            self._largest[columns] = np.abs(solved, out=solved).max(axis=0)
            self._residuals[columns] = np.abs(residual, out=residual).max(axis=0)
            yield columns, block

    def reach(self, sizes: Floats) -> Floats:
        """Return q for vectors p with |p| ≤ `sizes` [..., 2n]."""
        return np.asarray(round_up(sizes @ self._largest, self.size))

    def allowance(self, reach: Floats, other_errors: Floats | float = 0.0, growth: float = 0.0) -> Floats:
        """Return κ ≥ `other_errors` + (g + `growth`) · q, where q is `reach` plus the reach of κ itself.

        g includes the rounding of J and of the residual. κ is infinite if Z is too inexact for one to exist.
        """
        point = self._point
        measured = float((self._residuals / self._largest).max())
        growth = round_up(growth + measured + 4 * point.relative_error * point.term_size, 8)
        if not growth * self.reach(np.ones(self.size)) < 0.1:
            return np.full(np.shape(reach), np.inf)
        return np.asarray(2 * (other_errors + growth * reach))
