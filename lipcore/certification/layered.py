"""The certifier of a feedforward network: one that is a stack of graph layers, or can be written as one."""

from dataclasses import replace
from functools import cached_property

import torch

from lipcore.certification.certificate import Certificate, Measurement
from lipcore.certification.certifier import Certifier, Evaluation, Proof
from lipcore.certification.lipschitz.attained import attained_slope, scaled_input
from lipcore.certification.lipschitz.bounds import lipschitz_bound_on, network_bounds, witness_of
from lipcore.certification.rounding.forward import Outputs, evaluate, run
from lipcore.graph.arrays import Array
from lipcore.models.model import Model, Units, frozen_network
from lipcore.networks.base import Network
from lipcore.networks.layered import LayeredNetwork
from lipcore.numerics.rounding import Floats
from lipcore.operators.base import Operator


class LayeredCertifier(Certifier):
    feedforward = True

    @classmethod
    def layers_of(cls, network: Network) -> LayeredNetwork:
        """The same function as a stack of layers. An architecture with weights of another form overrides this.

        Proofs are cached on the result, so it should be the same object each time.
        """
        assert isinstance(network, LayeredNetwork)
        return network

    @cached_property
    def proof_network(self) -> LayeredNetwork:
        return self.layers_of(self.network)

    @cached_property
    def bound(self) -> float:
        return lipschitz_bound_on(self.proof_network, self.operator)

    def evaluate(self, x: Array, device: torch.device, operator: Operator | None = None) -> Evaluation:
        operator = operator or self.operator
        outputs = evaluate(self.proof_network, operator, x, units=self.model.input_units, device=device)
        return Evaluation(values=outputs.values, proof=Proof(self.proof_network, operator, outputs))

    def values(self, x: Array, device: torch.device, operator: Operator | None = None) -> Floats:
        return run(self.proof_network, operator or self.operator, self.model.input_units.apply(x), device=device)

    def exact_outputs(self, x: Array, units: Units, device: torch.device) -> Outputs:
        """The model's outputs with their rounding error, for an input in other `units` than its own."""
        return evaluate(self.proof_network, self.operator, x, units=units, device=device)

    def measure(self, x: Array, device: torch.device) -> Measurement:
        def exact(point: Array, *, units: Units) -> Outputs:
            return self.in_target_range(self.exact_outputs(point, units, device))

        network = self.proof_network
        x = scaled_input(x, self.model.input_units)
        attained = attained_slope(network, self.operator, self.graph.edges, x, exact=exact, device=device)
        return Measurement(operator_norm=self.operator.norm, attained=attained)

    @classmethod
    def prove(cls, model: Model, blank: Certificate, measurement: Measurement) -> Certificate:
        """Symmetric normalisation gives ‖M‖ ≤ 1 on every graph, unless M is then approximated at a low rank."""
        if measurement.operator_norm is None:
            return blank
        network = cls.layers_of(frozen_network(model))
        signed = model.options.svd_rank is not None
        any_graph = model.options.aggregation == "sym" and not signed
        operator_norm = 1.0 if any_graph else measurement.operator_norm
        bounds = network_bounds(network, operator_norm=operator_norm, signed=signed)
        witness = {"operator_norm": operator_norm, "activation_slope": network.activation.slope}
        return replace(
            blank,
            envelope_bound=bounds.envelope,
            product_bound=bounds.product,
            graphs="any" if any_graph and not model.readout.grows_with_size else operator_norm,
            linear_path_bound=bounds.path,
            witness=witness | witness_of(network, bounds),
        )
