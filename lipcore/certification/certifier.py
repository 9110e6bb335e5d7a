"""The certifier: it runs one model on one graph, and says what can be proven of the outputs, or why nothing can."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch

from lipcore.certification.certificate import Certificate, Measurement, without_bound
from lipcore.certification.equilibrium.verified_solve import Solve
from lipcore.certification.robustness.intervals import OutputBounds, PerturbationSet
from lipcore.certification.robustness.radius import radii
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import Graph
from lipcore.models.model import Model, frozen_network
from lipcore.networks.layered import LayeredNetwork
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats, round_up
from lipcore.operators.base import Operator
from lipcore.registry import architecture_of

ABSTAINED = -2
"""Stands for a class, and equals neither a label nor the mark of an unlabelled node."""


@dataclass(frozen=True, eq=False)
class Proof:
    """All that the radii and intervals at one input are computed from."""

    network: LayeredNetwork
    operator: Operator
    outputs: Outputs


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    """A model's outputs at one input."""

    values: Floats
    """[rows, outputs], before `output_scale`."""
    proof: Proof | None = None
    solve: Solve | None = None
    """For a model that iterates to a fixed point."""
    probabilistic_radius: Floats | None = None
    """[rows]. This and `abstained` are for a model that answers by a vote."""
    abstained: Bools | None = None
    estimates: Floats | None = None
    """[rows, groups, outputs], for a forecast that is held to a consensus."""

    @property
    def classes(self) -> Ints:
        predicted: Ints = self.values.argmax(axis=1)
        return predicted if self.abstained is None else np.where(self.abstained, ABSTAINED, predicted)

    def radius(self, rows: Ints) -> Floats:
        """The certified ℓ2 radius of each row's class. It is 0 where there is no proof."""
        if self.proof is None:
            return np.zeros(len(rows))
        return radii(self.proof.network, self.proof.operator, self.proof.outputs, rows)


class Certifier(ABC):
    """Predictions, metrics and the scores of attacks all run a model through its certifier, so they cannot disagree.

    Making one costs nothing. The operator and the bound are computed when they are first asked for.
    """

    certifies: ClassVar[bool] = True
    """Whether such a model can have a certificate on some graph."""
    feedforward: ClassVar[bool] = False
    """Whether `proof_network` is the model itself, so that many inputs, or a part of the graph, can be run at once."""
    iterates: ClassVar[bool] = False
    """Whether an evaluation has a `solve`."""
    votes: ClassVar[bool] = False
    """Whether an evaluation has a `probabilistic_radius`."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self.model = model
        self.graph = graph
        self.network = frozen_network(model)

    @cached_property
    def operator(self) -> Operator:
        return self.model.operator(self.graph)

    @property
    @abstractmethod
    def proof_network(self) -> LayeredNetwork | None:
        """The layers that radii and intervals are computed on: the model's own, or a majorant of the model."""

    @property
    @abstractmethod
    def bound(self) -> float:
        """The proven Lipschitz bound on this graph. It is infinite if there is none."""

    @property
    def reason(self) -> str | None:
        """Why the model has no certificate on this graph, if it has none."""
        return None

    @property
    def warnings(self) -> list[str]:
        return [f"The model has no certificate: {self.reason}."] if self.reason else []

    @property
    def solver_steps(self) -> int:
        """About the most steps that an evaluation takes in one layer."""
        return 1

    @abstractmethod
    def evaluate(self, x: Array, device: torch.device, operator: Operator | None = None) -> Evaluation:
        """At the raw input `x`, [N, columns], in float64.

        A `feedforward` certifier also takes a batch [B, N, columns], and a `Neighbourhood` as `operator`, whose members
        are then the rows of `x`.
        """

    def values(self, x: Array, device: torch.device, operator: Operator | None = None) -> Floats:
        """The outputs alone, for a batch [B, N, columns]."""
        return np.stack([self.evaluate(snapshot, device, operator).values for snapshot in x])

    def output_bounds(self, evaluation: Evaluation, errors: PerturbationSet, *, relax: bool = False) -> OutputBounds:
        """The bounds on the outputs round an evaluation that has a proof."""
        proof = evaluation.proof
        assert proof is not None
        return OutputBounds(proof.network, proof.operator, proof.outputs, errors, relax=relax)

    def in_target_range(self, outputs: Outputs) -> Outputs:
        """Outputs at all nodes, clipped as the served ones are, but still in the network's units."""
        units = self.model.output_units
        if units.limits is None:
            return outputs
        low, high = (units.apply(np.full(outputs.values.shape, end)) for end in units.limits)
        values = outputs.values.clip(low, high)
        sizes = np.nan_to_num(np.abs([low, high]), posinf=0).sum(axis=(0, -1))
        error = replace(outputs.error, at_input=round_up(outputs.error.at_input + 4 * UNIT_ROUNDOFF * sizes, 2))
        return replace(outputs, values=values, error=error)

    @abstractmethod
    def measure(self, x: Array, device: torch.device) -> Measurement:
        """What a certificate needs to know of this graph. `x` is a typical raw input, [N, columns]."""

    @classmethod
    @abstractmethod
    def prove(cls, model: Model, blank: Certificate, measurement: Measurement) -> Certificate:
        """Add the bounds, their witness and `graphs` to a certificate that has none, or else a statement of why not.

        The bounds are those at the nodes, before the readout.
        """


class Uncertified(Certifier):
    """For a model that has no certificate on any graph. A subclass gives `obstacle` and `evaluate`."""

    certifies = False
    obstacle: ClassVar[str]

    @property
    def proof_network(self) -> None:
        return None

    @property
    def bound(self) -> float:
        return math.inf

    @property
    def reason(self) -> str:
        return self.obstacle

    def measure(self, x: Array, device: torch.device) -> Measurement:
        return Measurement()

    @classmethod
    def prove(cls, model: Model, blank: Certificate, measurement: Measurement) -> Certificate:
        return without_bound(blank, cls.obstacle)


def certifier_for(model: Model, graph: Graph) -> Certifier:
    return architecture_of(model.options).certifier(model, graph)
