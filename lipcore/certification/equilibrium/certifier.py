"""The certifier of an equilibrium network. It has a certificate on the graphs where its transition is a contraction."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from lipcore.certification.certificate import Certificate, Measurement, without_bound
from lipcore.certification.certifier import Certifier, Evaluation, Proof
from lipcore.certification.equilibrium.contraction import Contraction
from lipcore.certification.equilibrium.verified_solve import (
    Solve,
    contraction_on,
    expected_steps,
    row_sum,
    solve_fixed_point,
)
from lipcore.certification.lipschitz.attained import attained_slope, scaled_input
from lipcore.certification.lipschitz.bounds import finite_or_none
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Array
from lipcore.models.model import Model, Units, frozen_network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.networks.layered import LayeredNetwork
from lipcore.operators.base import Operator


class EquilibriumCertifier(Certifier):
    iterates = True
    network: EquilibriumNetwork

    @cached_property
    def _contraction(self) -> Contraction:
        return contraction_on(self.network, self.operator)

    @property
    def reason(self) -> str | None:
        return None if math.isfinite(self._contraction.best) else _no_contraction(self._contraction.q)

    @property
    def proof_network(self) -> LayeredNetwork | None:
        return None if self.reason else self._contraction.expansion.majorant

    @property
    def bound(self) -> float:
        return math.inf if self.reason else self.operator.pooled_bound(self._contraction.best)

    @property
    def solver_steps(self) -> int:
        return expected_steps(self.network, self.operator)

    def _solve(self, x: Array, units: Units, device: torch.device) -> tuple[Outputs, Solve]:
        return solve_fixed_point(self.network, self.operator, self.graph.edges, x, units=units, device=device)

    def evaluate(self, x: Array, device: torch.device, operator: Operator | None = None) -> Evaluation:
        outputs, solve = self._solve(x.astype(np.float64, copy=False), self.model.input_units, device)
        majorant = self.proof_network
        proof = None if majorant is None else Proof(majorant, self.operator, outputs)
        return Evaluation(values=outputs.values, proof=proof, solve=solve)

    def measure(self, x: Array, device: torch.device) -> Measurement:
        def exact(point: Array, *, units: Units) -> Outputs:
            return self.in_target_range(self._solve(point, units, device)[0])

        solve = self._solve(x, self.model.input_units, device)[1]
        x = scaled_input(x, self.model.input_units)
        attained = None
        if solve.error:
            attained = attained_slope(self.network, self.operator, self.graph.edges, x, exact=exact, device=device)
        return Measurement(
            operator_norm=self.operator.norm,
            attained=attained,
            row_sum=row_sum(self.operator),
            residual=solve.residual,
            solver_error=solve.error,
            converged=solve.converged,
        )

    @classmethod
    def prove(cls, model: Model, blank: Certificate, measurement: Measurement) -> Certificate:
        network = frozen_network(model)
        assert isinstance(network, EquilibriumNetwork)
        if measurement.operator_norm is None or measurement.row_sum is None:
            return blank
        contraction = Contraction(network.exact, operator_norm=measurement.operator_norm, row_sum=measurement.row_sum)
        solved = replace(
            blank, q=finite_or_none(contraction.q), residual=measurement.residual, converged=measurement.converged
        )
        if not math.isfinite(contraction.best):
            return without_bound(solved, _no_contraction(contraction.q))
        return replace(
            solved,
            envelope_bound=contraction.envelope,
            product_bound=contraction.product,
            graphs=measurement.operator_norm,
            row_sum=measurement.row_sum,
            solver_error=measurement.solver_error,
            witness=contraction.witness(),
        )


def _no_contraction(q: float) -> str:
    return (
        f"its contraction factor q on this graph is {q:.6g}, and must be clearly under 1 to prove that the fixed point "
        'is unique. Train with a lipschitz_bound, and with aggregation "sym" if new graphs may have higher degrees'
    )
