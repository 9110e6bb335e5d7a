"""The certifier of a forecast that was trained with `faults`."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from lipcore.certification.certificate import Certificate, Measurement
from lipcore.certification.certifier import Evaluation
from lipcore.certification.forecast.intervals import ConsensusBounds, estimate_rounding
from lipcore.certification.layered import LayeredCertifier
from lipcore.certification.lipschitz.bounds import finite_or_none, lipschitz_bound_on
from lipcore.certification.robustness.intervals import PerturbationSet
from lipcore.certification.rounding.forward import Outputs
from lipcore.forecasting.consensus import Consensus, combine
from lipcore.graph.arrays import Array
from lipcore.models.model import Model, Units
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.base import Operator


class ConsensusCertifier(LayeredCertifier):
    """An evaluation's `proof` is about the network's own forecast f. Only `output_bounds` is about the answer."""

    @property
    def consensus(self) -> Consensus:
        assert self.model.consensus is not None
        return self.model.consensus

    @cached_property
    def bound(self) -> float:
        return self.consensus.total_bound(lipschitz_bound_on(self.proof_network, self.operator))

    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(self, x: Array, device: torch.device, operator: Operator | None = None) -> Evaluation:
        evaluation = super().evaluate(x, device)
        assert evaluation.proof is not None
        estimates = self.consensus.estimates(evaluation.proof.outputs.inputs)
        values = combine(evaluation.values, estimates, self.consensus.margin)
        return replace(evaluation, values=values, estimates=estimates)

    @np.errstate(over="ignore", invalid="ignore")
    def values(self, x: Array, device: torch.device, operator: Operator | None = None) -> Floats:
        estimates = self.consensus.estimates(self.model.input_units.apply(x))
        return combine(super().values(x, device), estimates, self.consensus.margin)

    def output_bounds(self, evaluation: Evaluation, errors: PerturbationSet, *, relax: bool = False) -> ConsensusBounds:
        proof = evaluation.proof
        assert proof is not None and evaluation.estimates is not None
        return ConsensusBounds(
            *(proof.network, proof.operator, proof.outputs, errors, relax),
            consensus=self.consensus,
            estimates=evaluation.estimates,
            units=self.model.input_units,
        )

    def exact_outputs(self, x: Array, units: Units, device: torch.device) -> Outputs:
        own = super().exact_outputs(x, units, device)
        values = combine(own.values, self.consensus.estimates(own.inputs), self.consensus.margin)
        rounding = (
            estimate_rounding(self.consensus, units, np.abs(own.inputs), np.arange(len(x))).max(axis=1).sum(axis=1)
        )
        error = replace(own.error, at_input=round_up(own.error.at_input + rounding, values.shape[1] + 1))
        return replace(own, values=values, error=error)

    @classmethod
    def prove(cls, model: Model, blank: Certificate, measurement: Measurement) -> Certificate:
        """Each bound L of the network becomes √(L² + consensus_bound²)."""
        proven = super().prove(model, blank, measurement)
        consensus = model.consensus
        assert consensus is not None
        if proven.graphs is None:
            return proven
        bounds = {"envelope_bound": proven.envelope_bound, "product_bound": proven.product_bound}
        envelope, product = (None if bound is None else consensus.total_bound(bound) for bound in bounds.values())
        network_bounds = {name: finite_or_none(bound) for name, bound in bounds.items()}
        return replace(
            proven,
            envelope_bound=envelope,
            product_bound=product,
            faults=model.options.faults,
            consensus_bound=consensus.norm,
            witness=proven.witness | {"network": network_bounds, "consensus_vector": consensus.witness.tolist()},
        )
