"""Warm starts (fine-tuning): which options come from the initial model, and whether the data fits it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Bools, Ints
from lipcore.graph.graph import Graph
from lipcore.models.matching import match
from lipcore.models.model import Model, Units
from lipcore.models.power_flow import refuse_power_flow
from lipcore.options.training import Options
from lipcore.registry import DEFENCES
from lipcore.training.setup.node_changes import node_changes
from lipcore.training.setup.plan import TrainingPlan, plan_training
from lipcore.training.setup.scaling import Scaling

_FIXED_OPTIONS = (
    "task",
    "architecture",
    "hops",
    "aggregation",
    "self_loop_weight",
    "use_edge_weights",
    "hidden",
    "activation",
    "negative_slope",
    "linear_layers",
    "head_layers",
    "window",
    "horizon",
    "target",
    "known_features",
    "pooling",
    "message_width",
)
_INHERITED_OPTIONS = (
    *("weights", "input_scale", "output_scale", "trusted_features", "contraction", "solver", "defence"),
    *("faults", "target_range", "holidays"),
)


def non_default_options(options: Options) -> dict[str, Any]:
    defaults = asdict(Options())
    return {name: value for name, value in asdict(options).items() if value != defaults[name]}


def _merged_options(init: Model, graph: Graph, given: Mapping[str, Any]) -> Options:
    """The model's architecture is fixed. Its bound, units and kind of training stay unless `given` sets others."""
    model_options = asdict(init.options)
    fixed = {name: model_options[name] for name in _FIXED_OPTIONS}
    fixed |= {
        "per_node": init.nodes is not None,
        "linear_path": init.network.has_linear_path or bool(init.options.linear_path),
    }
    inherited = list(_INHERITED_OPTIONS)
    if model_options["lipschitz_bound"] is not None:
        inherited.append("lipschitz_bound")
    old_defence = DEFENCES.get(model_options["defence"])
    new_defence = DEFENCES.get(given.get("defence", model_options["defence"]))
    if (old_defence and old_defence.changes_inference) or (
        new_defence and new_defence.rows_per_unit != init.options.rows_per_unit
    ):
        fixed["defence"] = model_options["defence"]
    if old_defence is not None and new_defence is old_defence:
        inherited += old_defence.own_options
    if old_defence is None and new_defence is None:
        inherited.append("adversarial_epsilon")
    for name, value in fixed.items():
        requested = given.get(name)
        if requested is not None and (tuple(requested) if isinstance(requested, list) else requested) != value:
            raise InputError(f"{name} is {show(requested)}, but the model in init has {show(value)}. Leave {name} out.")
    if graph.x.ndim == 2:  # With one snapshot these two do not apply, and are stored as null.
        fixed |= {name: fixed[name] or None for name in ("per_node", "linear_path")}
    return Options.from_mapping({name: model_options[name] for name in inherited} | dict(given) | fixed)


def plan_from(init: Model, graph: Graph, given: Mapping[str, Any]) -> TrainingPlan:
    """The plan for fine-tuning `init`. It keeps the model's offsets, since no bias can absorb an offset times M."""
    refuse_power_flow(init, "is trained anew from its case, so training cannot go on from one. Leave init out.")
    changes = node_changes(init, graph)
    if changes is not None:
        init = changes.model
    matched = match(replace(init, training=None), graph)
    if matched.columns is not None:
        raise InputError(f"The features are not in the order of the model in init. Send {show(init.feature_names)}.")
    plan = plan_training(graph, _merged_options(init, graph, given), weekly=bool(init.clock and init.clock.weekly))
    if plan.examples.layout.clock and not init.clock:
        raise InputError("The data has timestamps, but the model in init reads no time of day. Leave timestamps out.")
    start = _reordered(init, matched.order, _output_order(init, plan))
    input_weights = start.network.input_weights
    unused = np.all([(weight == 0).all(dim=0).numpy() for weight in input_weights], axis=0) if input_weights else False
    new_nodes = None if changes is None else changes.new
    return replace(
        plan,
        start=start,
        inputs=_with_offset(plan.inputs, start.input_units, new_nodes),
        outputs=_with_offset(plan.outputs, start.output_units, new_nodes),
        dead=plan.dead & unused,
        warnings=plan.warnings if changes is None else (changes.warning, *plan.warnings),
    )


def _with_offset(scaling: Scaling, units: Units, new_nodes: Bools | None) -> Scaling:
    """A new node keeps the mean of its own readings."""
    offset = np.broadcast_to(units.offset, scaling.units.offset.shape)
    if new_nodes is not None:
        offset = np.where(new_nodes[:, None], scaling.units.offset, offset)
    return replace(scaling, units=Units(offset, scaling.units.scale))


def _output_order(init: Model, plan: TrainingPlan) -> list[int]:
    """For each of the data's classes or targets, the index of the model's output."""
    labels = plan.labels
    count = len(init.output_units.scale)
    model_labels, data_labels = (init.classes, labels.classes) if init.classes else (init.output_names, labels.names)
    differ = set(model_labels or ()) != set(data_labels or ()) if init.classes else model_labels != data_labels
    if labels.outputs != count or (model_labels and data_labels and differ):
        raise InputError(
            f"y has {show(data_labels or labels.outputs)} as its {'classes' if init.classes else 'targets'}, "
            f"but the model in init has {show(model_labels or count)}. Send the same, or leave init out."
        )
    return [model_labels.index(label) for label in data_labels] if model_labels and data_labels else list(range(count))


def _reordered(model: Model, nodes: Ints, outputs: list[int]) -> Model:
    """The model in the data's order, without its linear path and its input profile, which are fitted again."""
    return replace(
        model,
        network=model.network.reordered(nodes, outputs),
        input_units=model.input_units.at(nodes),
        output_units=model.output_units.at(nodes),
        input_profile=None,
    )
