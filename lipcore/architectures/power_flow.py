"""The model of the task `power_flow`: a linear path for each topology, and a `poly` network that all of them share.

`lipcore.training.power_flow` trains it, and `lipcore.inference.grid` answers with it.
"""

from collections.abc import Mapping

from lipcore.architectures.layered import Polynomial
from lipcore.certification.power_flow.certifier import PowerFlowCertifier
from lipcore.errors import show
from lipcore.models.model import Model
from lipcore.models.power_flow import BUS_TYPES, FEATURES, TARGETS, system_of
from lipcore.models.tensor_reader import TensorReader
from lipcore.networks.residual import ResidualNetwork
from lipcore.options.training import Options


class PowerFlow(Polynomial):
    certifier = PowerFlowCertifier
    exports_to_pyg = False

    def allowed_options(self, options: Options) -> Mapping[str, tuple[object, ...]]:
        return {
            "architecture": ("poly", None),
            "aggregation": ("sym",),
            "activation": ("relu", "leaky_relu", "tanh", "sigmoid", "silu", None),
            "weights": ("signed", "nonnegative", None),
            "defence": (None,),
            "per_node": (True, None),
            "linear_path": (True, None),
        }

    def refusal(self, options: Options, name: str, value: object) -> str:
        return f'{name} is {show(value)}, but the task "power_flow" cannot use that. Leave it out.'

    def load_network(self, tensors: TensorReader, options: Options) -> ResidualNetwork:
        layers = super().load_network(tensors, options)
        readout = tensors.weights("branch_readout", len(tensors.left["branch_readout"]), 4, 4)
        return ResidualNetwork.of(layers, readout)

    def check_model(self, model: Model) -> None:
        network = model.network
        assert isinstance(network, ResidualNetwork)
        if model.case is None or network.has_linear_path or model.input_units.offset.ndim != 2:
            raise ValueError("a power_flow model has a case and an offset for each bus, and no stored linear path")
        system = system_of(model)
        branches = len(system.branch_ids)
        band = model.branch_error_band
        if (model.node_ids, model.feature_names, model.output_names) != (system.bus_ids, FEATURES, TARGETS):
            raise ValueError("its buses, features or targets are not those of its case")
        if len(network.branch_readout) != branches or (band and band.scale.shape != (branches, 1)):
            raise ValueError("its branches are not those of its case")
        if (band and set(band.factors)) != (model.error_band and set(model.error_band.factors)):
            raise ValueError("its buses and its branches have statistical bands of different coverages")
        if not set(BUS_TYPES) <= set(model.options.trusted_features or ()):
            raise ValueError("its bus types are not trusted features")
