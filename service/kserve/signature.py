"""The tensors that a model takes and gives, for one snapshot. An axis of −1 may have any length."""

from lipcore import Model
from lipcore.models.power_flow import is_power_flow
from lipcore.registry import architecture_of
from service.kserve.tensors import output_tensor

Tensors = dict[str, tuple[str, list[int]]]
"""The datatype and the shape of each."""

_ANY = -1
_NUMBER = ("FP64", [1])
_TEXT = ("BYTES", [1])
_TEXTS = ("BYTES", [_ANY])

_SMOOTHING_OUTPUTS: Tensors = {"probabilistic_radius": ("FP64", [_ANY]), "abstained": ("BOOL", [_ANY])}
_SENSOR_OUTPUTS: Tensors = {"filled": ("BOOL", [_ANY]), "suspects": _TEXTS}
_SOLVER_OUTPUTS: Tensors = {
    "solver_q": _NUMBER,
    "solver_converged": ("BOOL", [1]),
    "solver_steps": ("INT64", [1]),
    "solver_residual": _NUMBER,
    "solver_error": _NUMBER,
}
_BRANCH_OUTPUTS: Tensors = {
    **dict.fromkeys(("ids", "from", "to", "verdict"), _TEXTS),
    **dict.fromkeys(("rating", "mva", "loading", "lower", "upper"), ("FP64", [_ANY])),
    "in_service": ("BOOL", [_ANY]),
}
_GRID_INPUTS: Tensors = {"outages": _TEXTS, "prove": ("BOOL", [1])}
_GRID_OUTPUTS: Tensors = {
    **dict.fromkeys(("outages", "from_case_features", "from_case_buses", "branches_statistical_verdict"), _TEXTS),
    **{f"{prefix}branches_{name}": kind for prefix in ("", "physical_") for name, kind in _BRANCH_OUTPUTS.items()},
    **dict.fromkeys(("branches_statistical_lower", "branches_statistical_upper"), ("FP64", [_ANY])),
    **dict.fromkeys(("case_sha256", "doubt", "physical_case_sha256", "physical_reason", "physical_scope"), _TEXT),
    **dict.fromkeys(("physical_solution", "physical_lower", "physical_upper"), ("FP64", [_ANY, 2])),
    "physical_verdict": ("BYTES", [_ANY, 2]),
    "physical_proven": ("BOOL", [1]),
}


def inputs_of(model: Model) -> Tensors:
    layout = model.layout
    nodes = model.nodes or _ANY
    readings = [*([layout.window] if model.options.window else []), nodes, layout.features]
    edge_inputs = model.network.edge_inputs
    return {
        "x": ("FP64", readings),
        "missing": ("BOOL", readings),
        "node_ids": ("BYTES", [nodes]),
        "feature_names": ("BYTES", [layout.features]),
        **({"timestamps": ("BYTES", [layout.window])} if model.clock else {}),
        **({"future": ("FP64", [layout.future_steps, nodes, len(layout.known)])} if layout.known else {}),
        **(
            _GRID_INPUTS
            if is_power_flow(model)
            else {"edge_index": ("INT64", [2, _ANY]), "edge_weight": ("FP64", [_ANY])}
        ),
        **({"edge_attr": ("FP64", [_ANY, edge_inputs])} if edge_inputs else {}),
        **({} if model.readout.per_node else {"graph_index": ("INT64", [nodes])}),
        "nodes": ("INT64", [_ANY]),
        "tolerance_absolute": ("FP64", [layout.features]),
        "tolerance_relative": ("FP64", [layout.features]),
        "tolerance_faulty_range": ("FP64", [layout.features, 2]),
        **({} if model.classes else {f"limits_{end}": ("FP64", [model.network.outputs]) for end in ("min", "max")}),
    }


def outputs_of(model: Model) -> Tensors:
    width = model.network.outputs
    certifier = architecture_of(model.options).certifier
    return {
        **(
            _classification_outputs(width, output_tensor(model.classes)[0])
            if model.classes
            else _regression_outputs(width)
        ),
        **(_error_band_outputs(width) if model.error_band else {}),
        **(_SENSOR_OUTPUTS if model.imputer else {}),
        **(_GRID_OUTPUTS if is_power_flow(model) else {}),
        **(_SMOOTHING_OUTPUTS if certifier.votes else {}),
        **(_SOLVER_OUTPUTS if certifier.iterates else {}),
        **({"timestamps": ("BYTES", [width])} if model.clock else {}),
    }


def _classification_outputs(width: int, label: str) -> Tensors:
    return {
        "predictions": (label, [_ANY]),
        "scores": ("FP64", [_ANY, width]),
        "radius": ("FP64", [_ANY]),
        "classes": (label, [width]),
        "class_names": ("BYTES", [width]),
        **_common_outputs(width, [_ANY]),
    }


def _regression_outputs(width: int) -> Tensors:
    table = [_ANY, width]
    return {
        "predictions": ("FP64", table),
        "target_names": _TEXTS,
        "limits_min": ("FP64", table),
        "limits_max": ("FP64", table),
        **_common_outputs(width, table),
    }


def _common_outputs(width: int, predictions: list[int]) -> Tensors:
    return {
        "lipschitz_bound": _NUMBER,
        "lower": ("FP64", [_ANY, width]),
        "upper": ("FP64", [_ANY, width]),
        "verdict": ("BYTES", predictions),
        "scope": _TEXT,
        "explain_nodes": ("INT64", [*predictions, _ANY]),
        "explain_node_ids": ("BYTES", [*predictions, _ANY]),
        "explain_effects": ("FP64", [*predictions, _ANY]),
        "node_ids": _TEXTS,
        "unfamiliar": ("BOOL", [1]),
        "unfamiliar_nodes": _TEXTS,
        "warnings": _TEXTS,
    }


def _error_band_outputs(width: int) -> Tensors:
    return {
        "statistical_lower": ("FP64", [_ANY, width]),
        "statistical_upper": ("FP64", [_ANY, width]),
        "statistical_verdict": ("BYTES", [_ANY, width]),
        "statistical_coverage": _NUMBER,
        "statistical_test_coverage": _NUMBER,
        "statistical_note": _TEXT,
    }


OUTPUTS = (
    *(
        _classification_outputs(1, "INT64")
        | _regression_outputs(1)
        | _error_band_outputs(1)
        | _SENSOR_OUTPUTS
        | _SMOOTHING_OUTPUTS
        | _SOLVER_OUTPUTS
        | _GRID_OUTPUTS
    ),
    *("timestamps", "snapshot_times", "physical_proven_snapshots"),
)
"""The names of the outputs of all kinds of model."""
