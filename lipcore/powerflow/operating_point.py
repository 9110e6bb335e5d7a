"""The AC equations of one topology, evaluated and linearised at one state."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from lipcore.numerics.rounding import Floats, gamma
from lipcore.powerflow.system import Complexes, sum_by
from lipcore.powerflow.topology import Topology


class OperatingPoint:
    """`state` is (θ, v), with positive magnitudes. The equations are scaled by `PowerSystem.row_scale`."""

    def __init__(self, topology: Topology, state: Floats) -> None:
        self.topology = topology
        self.system = topology.system
        self.state = state
        self.magnitudes = state[self.system.nodes :]
        self.own, self.mutual = topology.end_terms(state)
        self.powers: Complexes = self.own + self.mutual
        """The power into each branch end, in per unit."""

    @property
    def voltages(self) -> Floats:
        return self.system.voltages_of(self.state)

    @property
    def flows(self) -> Floats:
        return self.system.flows_of(self.powers)

    @cached_property
    def injections(self) -> Complexes:
        system = self.system
        return sum_by(system.near, self.powers, system.nodes) + system.shunt * self.magnitudes**2

    @cached_property
    def left_sides(self) -> Floats:
        powers = np.concatenate([self.injections.real, self.injections.imag])
        return np.where(self.system.is_given, self.state, powers * self.system.row_scale)

    @cached_property
    def end_derivatives(self) -> Complexes:
        """[2B, 4]: the derivatives of each end's power by the entries `PowerSystem.end_columns` of the state."""
        by_angle = 1j * self.mutual
        by_near = (2 * self.own + self.mutual) / self.magnitudes[self.system.near]
        return np.stack([by_angle, -by_angle, by_near, self.mutual / self.magnitudes[self.system.far]], axis=1)

    @cached_property
    def jacobian(self) -> "sparse.csc_array[np.float64]":
        system = self.system
        entries = np.concatenate([self.end_derivatives.ravel(), 2 * system.shunt * self.magnitudes])
        diagonal = np.ones(np.count_nonzero(system.is_given))
        return system.jacobian_pattern.fill(np.concatenate([entries.real, entries.imag, diagonal]))

    @cached_property
    def factors(self) -> "SuperLU[np.float64]":
        """The sparse LU factors of the Jacobian. It raises `LinAlgError` if that is singular."""
        return factorise(self.jacobian)

    def solve_transposed(self, sides: Floats) -> Floats:
        return self.factors.solve(sides, "T")  # type: ignore[call-overload, no-any-return]

    @cached_property
    def determinant_sign(self) -> int:
        factors = self.factors
        # Both permutations have the parity of the one that takes the rows to the columns, which moves few entries.
        moved = factors.perm_r != factors.perm_c
        target = dict(zip(factors.perm_r[moved].tolist(), factors.perm_c[moved].tolist(), strict=True))
        swaps = 0
        while target:
            start, position = target.popitem()
            while position != start:
                position = target.pop(position)
                swaps += 1
        return -1 if (swaps + np.count_nonzero(factors.U.diagonal() < 0)) % 2 else 1

    @cached_property
    def relative_error(self) -> float:
        """A bound on the error of any coefficient or short sum here, relative to its sum of absolute terms.

        A coefficient takes under 64 roundings from the case's numbers, allowing 4 units in the last place for sin and
        cos. The rounding of an angle is an error of phase, so it grows with the angle. The longest sum, a row of the
        Jacobian times a vector, has four terms for each end at a node. The total is doubled, so that it covers both
        the error of a matrix and that of a product with it.
        """
        system = self.system
        angle = np.abs(self.state[: system.nodes]).max() + np.abs(system.shift).max(initial=0)
        return gamma(2 * (64 + 4 * system.most_terms + 8 * float(angle)))

    @cached_property
    def term_size(self) -> float:
        """A bound on the sum of a scaled equation's absolute terms. A row of the Jacobian has at most 4 times this."""
        return max(1.0, float(self.magnitudes.max())) ** 2


def factorise(matrix: "sparse.csc_array[np.float64]") -> "SuperLU[np.float64]":
    """Factorise a matrix with the structure of a grid, which is symmetric and has hardly any dense blocks."""
    if not np.isfinite(matrix.data).all():
        raise np.linalg.LinAlgError("The matrix is not finite.")
    try:
        return splu(matrix, "MMD_AT_PLUS_A", 0.1, relax=1, panel_size=1, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise np.linalg.LinAlgError(str(error)) from None
