"""The linear path of one topology: its power flow to first order, f(x) = z + D (x − x₀).

D = O J⁻¹ I, where I maps inputs to the equations, J is the Jacobian at the solution z for x₀, and O maps the state to
voltages and flows. D is never stored. The bounds are about those three float64 matrices in exact arithmetic, and they
include the rounding of what is served.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from lipcore.errors import InputError
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats, gamma, round_up
from lipcore.powerflow.inverse import Inverse
from lipcore.powerflow.newton import find_point
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.sparsity import equal_rows, times
from lipcore.powerflow.system import Ints
from lipcore.powerflow.topology import Topology

_LOAD_LEVELS = (1.0, 0.9, 0.75, 0.5, 0.25, 0.0)
_RESIDUAL = 1e-12
"""The largest residual of a served solve, relative to its solution. A stable solve leaves about 1e-15."""
_MAX_DENSE_STATE = 1000
_MAX_NORM_STATE = 12_000
_SQUARINGS = 5


def linear_path(topology: Topology, guess: Floats | None = None) -> "LinearPath | None":
    """Linearise at the case's schedule, or at the heaviest share of it that solves. Return None if none does."""
    for level in _LOAD_LEVELS:
        schedule = topology.system.schedule * [level, level, 1]
        if point := find_point(topology, schedule, guess):
            return LinearPath(point, schedule)
    return None


class LinearPath:
    """Its outputs are a pair: the voltages [..., N, 2] and the flows [..., B, 4]."""

    def __init__(self, point: OperatingPoint, schedule: Floats) -> None:
        self._point = point
        self._system = point.system
        self.topology = point.topology
        self.state = point.state
        self.schedule = schedule
        self.voltages = point.voltages
        self.flows = point.flows
        self._centre = np.concatenate([self.voltages.ravel(), self.flows.ravel()])

    @cached_property
    def _output_map(self) -> "sparse.csr_array[np.float64]":
        system = self._system
        by_end = self._point.end_derivatives.reshape(2, -1, 4).swapaxes(0, 1) * system.case.base_mva
        values = np.stack([by_end.real, by_end.imag], axis=2).reshape(-1, 4)
        columns = np.repeat(system.end_columns.reshape(2, -1, 4).swapaxes(0, 1), 2, axis=1).reshape(-1, 4)
        units = np.stack([np.ones(len(system.fixed)), np.degrees(1.0) * ~system.fixed[:, 1]], axis=1)
        entries = system.node_of_bus[:, None] + np.array([system.nodes, 0])
        parts = [
            equal_rows(units.reshape(-1, 1), entries.reshape(-1, 1), 2 * system.nodes),
            equal_rows(values, columns, 2 * system.nodes),
        ]
        return sparse.vstack(parts, format="csr")

    @cached_property
    def _output_sizes(self) -> Floats:
        return np.asarray(abs(self._output_map).sum(axis=1))

    def __call__(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the outputs for the inputs [S, N, 3]."""
        system = self._system
        sides = system.to_equations(x - self.schedule).T
        changes = self._point.factors.solve(sides)
        _check_solves(self._point.jacobian @ changes - sides, changes, np.inf)
        voltages, flows = self._split(self._centre + (self._output_map @ changes).T)
        voltages[..., 0] = np.where(system.fixed[:, 0], self._setpoints(x), voltages[..., 0])
        return voltages, flows

    def half_widths(self, x: Floats, tolerance: Floats) -> tuple[Floats, Floats]:
        """Bound how far the outputs, exact or served, lie from those served for `x`, over the box `x` ± `tolerance`."""
        system = self._system
        spread, error = self._sweep(np.abs, system.to_equations(tolerance), self._extent(x, tolerance))
        voltages, flows = self._split(self._rounded_up(spread + self._serving_error(error)))
        voltages[..., 0] = np.where(system.fixed[:, 0], self._setpoints(tolerance), voltages[..., 0])
        return voltages, flows

    def rounding(self, x: Floats, tolerance: Floats) -> tuple[Floats, Floats]:
        """Return the rounding in `half_widths`, to add to a bound from `row_norms` or `rows` inside the box."""
        _, error = self._sweep(np.abs, np.empty((0, len(self._point.state))), self._extent(x, tolerance))
        voltages, flows = self._split(self._rounded_up(self._serving_error(error)))
        voltages[..., 0] *= ~self._system.fixed[:, 0]
        return voltages, flows

    def row_norms(self, input_scale: Floats | float) -> tuple[Floats, Floats]:
        """Return upper bounds on the ℓ2 norm of each row of D diag(`input_scale`), in the outputs' own units."""
        weights = self._weights(input_scale)
        squares, error = self._sweep(np.square, weights[None] ** 2, weights[None])
        return self._split(self._rounded_up(np.sqrt(squares) + error)[0])

    def rows(self, outputs: Ints) -> Floats:
        """Return rows [K, N, 3] of D, as computed. `outputs` count through the flattened voltages, then the flows."""
        sides = self._output_map[np.asarray(outputs)].toarray().T
        adjoints = self._point.solve_transposed(sides)
        _check_solves(self._point.jacobian.T @ adjoints - sides, adjoints, 1)
        return np.asarray(self._system.input_map.T @ adjoints).T.reshape(len(outputs), *self.schedule.shape)

    def norm_bound(
        self, input_scale: Floats | float, voltage_scale: Floats | float, flow_scale: Floats | float | None = None
    ) -> float | None:
        """Return a proven bound on ‖diag(1 / output scales) D diag(`input_scale`)‖₂.

        With no `flow_scale`, the flows are left out. Above 500 buses the bound is the Frobenius norm. It is None above
        6,000 buses, or if J is too near singular.
        """
        if len(self._point.state) > _MAX_NORM_STATE:
            return None
        scales = [
            np.broadcast_to(voltage_scale, self.voltages.shape).ravel(),
            np.broadcast_to(np.inf if flow_scale is None else flow_scale, self.flows.shape).ravel(),
        ]
        gains = 1 / np.concatenate(scales)
        weights = self._weights(input_scale)
        blocks: list[Floats] = []

        def square(block: Floats) -> Floats:
            if len(weights) <= _MAX_DENSE_STATE:
                blocks.append(block[gains > 0])
            return np.square(block)

        squares, error = self._sweep(square, weights[None] ** 2, weights[None])
        if not np.isfinite(error).all():
            return None
        norm = float(np.sqrt(squares[0] @ gains**2))
        if blocks and norm:
            matrix = np.concatenate(blocks, axis=1) * weights * gains[gains > 0, None]
            norm *= _unit_norm_bound(matrix / norm) + gamma(8)
        return round_up(norm + float(np.linalg.norm(error[0] * gains)), len(gains) + 2 * self.schedule.size + 16)

    def _sweep(self, measure: Callable[[Floats], Floats], weights: Floats, extent: Floats) -> tuple[Floats, Floats]:
        """Return `weights` times measure(O Z)ᵀ, and a bound on the error of any solve for |p| ≤ `extent`."""
        point = self._point
        inverse = Inverse(point)
        total = np.zeros((len(weights), len(self._centre)))
        row_sums = np.zeros(len(self._centre))
        for columns, block in inverse.blocks():
            outputs = times(self._output_map, block)
            total += weights[:, columns] @ measure(outputs).T
            row_sums += np.abs(outputs, out=outputs) @ np.ones(outputs.shape[1])
        reach = inverse.reach(extent)[:, None]
        allowance = inverse.allowance(reach, 1e-300, _RESIDUAL)
        reach = reach + allowance * inverse.reach(np.ones(inverse.size))
        with np.errstate(invalid="ignore"):
            error = allowance * row_sums + point.relative_error * reach * self._output_sizes
        return total, np.where(self._output_sizes > 0, np.where(np.isnan(error), np.inf, error), 0)

    def _serving_error(self, error: Floats) -> Floats:
        """Two served outputs are compared, and each has the error of its solve and of adding z."""
        return np.asarray(2 * (error + 2 * UNIT_ROUNDOFF * np.abs(self._centre) * (self._output_sizes > 0)))

    def _extent(self, x: Floats, tolerance: Floats) -> Floats:
        return self._system.to_equations(np.abs(x - self.schedule) + tolerance)

    def _weights(self, input_scale: Floats | float) -> Floats:
        """Return the ℓ2 norm of each equation's scaled inputs. Each input belongs to one equation."""
        scales = np.broadcast_to(input_scale, self.schedule.shape).ravel()
        return np.asarray(np.sqrt(self._system.input_map.power(2) @ np.square(scales, dtype=np.float64)))

    def _setpoints(self, x: Floats) -> Floats:
        return x[..., self._system.leader[self._system.node_of_bus], 2]

    def _rounded_up(self, bounds: Floats) -> Floats:
        """Outputs that are constant keep a bound of 0."""
        return np.where(self._output_sizes > 0, round_up(bounds, 2 * self.schedule.size + 16), 0)

    def _split(self, outputs: Floats) -> tuple[Floats, Floats]:
        voltages, flows = np.split(outputs, [self.voltages.size], axis=-1)
        leading = outputs.shape[:-1]
        return voltages.reshape(*leading, *self.voltages.shape), flows.reshape(*leading, *self.flows.shape)


def _check_solves(residuals: Floats, solutions: Floats, order: float) -> None:
    limits = _RESIDUAL * np.linalg.norm(solutions, order, axis=0) + 1e-300
    if not (np.linalg.norm(residuals, order, axis=0) <= limits).all():
        raise InputError("The grid's linear equations cannot be solved for these readings. Check their sizes.")


def _unit_norm_bound(matrix: Floats) -> float:
    """Bound the spectral norm of a matrix whose Frobenius norm is about 1, by ‖W‖₂² = ‖Wᵀ W‖₂ again and again.

    The rounding of Wᵀ W has a norm of at most γ ‖W‖_F². Each product is scaled back to a Frobenius norm of about 1,
    which is the bound for the last. The result exceeds the norm by a factor of at most rank^(1/64).
    """
    levels = []
    for _ in range(_SQUARINGS):
        error = round_up(gamma(len(matrix) + 2) * float(np.square(matrix).sum()), matrix.size)
        matrix = matrix.T @ matrix
        size = float(np.linalg.norm(matrix))
        matrix /= size
        levels.append((size, error))
    bound = round_up(float(np.linalg.norm(matrix)), matrix.size + 2)
    for size, error in reversed(levels):
        bound = round_up((bound * size + error) ** 0.5, 6)
    return bound
