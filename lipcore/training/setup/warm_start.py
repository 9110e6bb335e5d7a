"""Training that starts from a model: what it inherits, and whether the data fits it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Graph
from lipcore.models.matching import match
from lipcore.models.model import Model, Units
from lipcore.options.training import Options
from lipcore.registry import DEFENCES
from lipcore.training.setup.plan import TrainingPlan, plan_training
from lipcore.training.setup.scaling import Scaling

_SHAPE = (
    *("task", "architecture", "hops", "aggregation", "self_loop_weight", "use_edge_weights", "hidden", "activation"),
    *("window", "horizon", "target", "pooling", "message_width"),
)
_CARRIED = ("weights", "input_scale", "output_scale", "trusted_features", "contraction", "solver", "defence")


def changed(options: Options) -> dict[str, Any]:
    """Those that are not at their default."""
    usual = asdict(Options())
    return {name: value for name, value in asdict(options).items() if value != usual[name]}


def _continued(init: Model, graph: Graph, given: Mapping[str, Any]) -> Options:
    """The model's shape must stay. Its bound, units and kind of training stay unless `given` has others."""
    own = asdict(init.options)
    fixed = {name: own[name] for name in _SHAPE}
    fixed |= {"per_node": init.nodes is not None, "linear_path": init.network.has_linear_path}
    carried = [*_CARRIED, *["lipschitz_bound"] * (own["lipschitz_bound"] is not None)]
    before = DEFENCES.get(own["defence"])
    after = DEFENCES.get(given.get("defence", own["defence"]))
    if (before and before.changes_inference) or (after and after.rows_per_unit != init.options.rows_per_unit):
        fixed["defence"] = own["defence"]
    if before is not None and after is before:
        carried += before.own_options
    for name, value in fixed.items():
        asked = given.get(name)
        if asked is not None and (tuple(asked) if isinstance(asked, list) else asked) != value:
            raise InputError(f"{name} is {show(asked)}, but the model in init has {show(value)}. Leave {name} out.")
    if graph.x.ndim == 2:  # There these two do not apply, and are recorded as null.
        fixed |= {name: fixed[name] or None for name in ("per_node", "linear_path")}
    return Options.from_mapping({name: own[name] for name in carried} | dict(given) | fixed)


def plan_from(init: Model, graph: Graph, given: Mapping[str, Any]) -> TrainingPlan:
    """The plan keeps the model's offsets, since no bias can stand for an offset that has passed through M."""
    matched = match(replace(init, training=None), graph)
    if matched.columns is not None:
        raise InputError(f"The features are not in the order of the model in init. Send {show(init.feature_names)}.")
    plan = plan_training(graph, _continued(init, graph, given))
    if plan.examples.layout.clock and not init.clock:
        raise InputError("The data has timestamps, but the model in init reads no time of day. Leave timestamps out.")
    start = _reordered(init, matched.order, _outputs(init, plan))
    reads = start.network.input_weights
    unread = np.all([(weight == 0).all(dim=0).numpy() for weight in reads], axis=0) if reads else False
    inputs = _with_offset(plan.inputs, start.input_units)
    outputs = _with_offset(plan.outputs, start.output_units)
    return replace(plan, start=start, inputs=inputs, outputs=outputs, dead=plan.dead & unread)


def _with_offset(scaling: Scaling, units: Units) -> Scaling:
    return replace(scaling, units=Units(np.broadcast_to(units.offset, scaling.units.offset.shape), scaling.units.scale))


def _outputs(init: Model, plan: TrainingPlan) -> list[int]:
    """The model's column for each of the data's."""
    labels = plan.labels
    count = len(init.output_units.scale)
    ours, theirs = (init.classes, labels.classes) if init.classes else (init.output_names, labels.names)
    if labels.outputs != count or (ours and theirs and (set(ours) != set(theirs) if init.classes else ours != theirs)):
        raise InputError(
            f"y has {show(theirs or labels.outputs)} as its {'classes' if init.classes else 'targets'}, but the model "
            f"in init has {show(ours or count)}. Send the same, or leave init out."
        )
    return [ours.index(one) for one in theirs] if ours and theirs else list(range(count))


def _reordered(model: Model, nodes: Ints, outputs: list[int]) -> Model:
    """Without its linear path and its input profile, which are fitted again."""
    return replace(
        model,
        network=model.network.reordered(nodes, outputs),
        input_units=model.input_units.at(nodes),
        output_units=model.output_units.at(nodes),
        input_profile=None,
    )
