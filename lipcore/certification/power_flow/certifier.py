"""The certificate of a `power_flow` model. It is for one topology, since each has a linear path of its own."""

import math
from dataclasses import replace
from functools import cached_property

import torch

from lipcore.certification.certificate import Certificate, Measurement, without_bound
from lipcore.certification.certifier import Certifier, Evaluation
from lipcore.certification.lipschitz.bounds import network_bounds, witness_of
from lipcore.certification.power_flow.topology_model import TopologyModel, topology_model
from lipcore.graph.arrays import Array
from lipcore.models.model import Model
from lipcore.models.power_flow import system_of
from lipcore.numerics.rounding import round_up
from lipcore.operators.base import Operator
from lipcore.powerflow.topology import Topology


class PowerFlowCertifier(Certifier):
    """It runs the intact grid. Outages, intervals and branch flows go through `lipcore.inference.grid`."""

    @cached_property
    def _intact(self) -> TopologyModel:
        return topology_model(self.model, Topology(system_of(self.model), outages=()))

    @property
    def proof_network(self) -> None:
        return None

    @property
    def bound(self) -> float:
        return self._intact.bound or math.inf

    def evaluate(self, x: Array, device: torch.device, operator: Operator | None = None) -> Evaluation:
        return Evaluation(values=self.model.output_units.apply(self._intact(x[None, :, :3]).voltages[0]))

    def measure(self, x: Array, device: torch.device) -> Measurement:
        return Measurement(operator_norm=1.0)

    @classmethod
    def prove(cls, model: Model, blank: Certificate, measurement: Measurement) -> Certificate:
        """Each bound is ‖D_t‖ plus the network's. Symmetric normalisation gives ‖M_t‖ ≤ 1 on every topology."""
        system = system_of(model)
        on_topology = topology_model(model, Topology(system, outages=measurement.outages or ()))
        blank = replace(blank, case_sha256=system.case.hash, outages=on_topology.topology.outages)
        if (path_norm := on_topology.path_norm) is None:
            return without_bound(blank, "the norm of its linear path cannot be proven on a grid of this size")
        network = on_topology.correction.network
        bounds = network_bounds(network, operator_norm=1.0)
        witness = {"operator_norm": 1.0, "activation_slope": network.activation.slope}
        point = {"operating_point": on_topology.path.voltages.tolist(), "load_level": on_topology.load_level}
        return replace(
            blank,
            envelope_bound=None if bounds.envelope is None else round_up(bounds.envelope + path_norm, 1),
            product_bound=round_up(bounds.product + path_norm, 1),
            graphs=1.0,
            linear_path_bound=path_norm,
            witness=witness | witness_of(network, bounds) | point,
        )
