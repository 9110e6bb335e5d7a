"""A layered forecast that was trained with `faults`. `lipcore.forecasting.consensus` has the method."""

from collections.abc import Mapping

from lipcore.architectures.layered import GCN, GraphSAGE, Layered, Polynomial
from lipcore.certification.forecast.certifier import ConsensusCertifier
from lipcore.errors import InputError, show
from lipcore.options.training import Options
from lipcore.registry import ARCHITECTURES, DEFAULT_ARCHITECTURE


class FaultTolerant(Layered):
    certifier = ConsensusCertifier

    def allowed_options(self, options: Options) -> Mapping[str, tuple[object, ...]]:
        return {"linear_path": (False, None), "per_node": (True, None), "defence": (None,)}

    def check_options(self, options: Options) -> None:
        if type(ARCHITECTURES[options.architecture or DEFAULT_ARCHITECTURE]) not in (GCN, GraphSAGE, Polynomial):
            raise InputError(self.refusal(options, "architecture", options.architecture))
        super().check_options(options)

    def refusal(self, options: Options, name: str, value: object) -> str:
        return f"{name} is {show(value)}, which cannot go with faults: {options.faults}. Leave one of the two out."
