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
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.options.training import DEFENCES, Options
from lipcore.training.setup.plan import TrainingPlan, plan_training
from lipcore.training.setup.scaling import Scaling

_SHAPE = (
    *("task", "architecture", "hops", "aggregation", "self_loop_weight", "use_edge_weights", "hidden", "activation"),
    *("window", "horizon", "target", "pooling", "message_width"),
)
_CARRIED = ("weights", "input_scale", "output_scale", "trusted_features", "contraction", "solver", "defence")
_OWN_ANSWERS = ("smoothing", "jaccard", "svd", "rgcn")
"""These defences are part of how a model answers, and not only of how it was trained."""


def changed(options: Options) -> dict[str, Any]:
    """Those that are not at their default."""
    usual = asdict(Options())
    return {name: value for name, value in asdict(options).items() if value != usual[name]}


def _continued(init: Model, graph: Graph, given: Mapping[str, Any]) -> Options:
    """The model's shape must stay. Its bound, units and kind of training stay unless `given` has others."""
    own = asdict(init.options)
    fixed = {name: own[name] for name in _SHAPE}
    fixed |= {"per_node": init.nodes is not None, "linear_path": "linear_path" in getattr(init.network, "extras", ())}
    carried = [*_CARRIED, *["lipschitz_bound"] * (own["lipschitz_bound"] is not None)]
    if own["defence"] in _OWN_ANSWERS or given.get("defence") == "rgcn":
        fixed["defence"] = own["defence"]
    if given.get("defence", own["defence"]) == own["defence"]:
        carried += filter(None, [DEFENCES.get(own["defence"])])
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
    first = start.network.layers[0] if isinstance(start.network, LayeredNetwork) else None
    reads = list(first.weights.values()) if first else start.network.tensors[:2]
    unread = np.all([(weight == 0).all(dim=0).numpy() for weight in reads], axis=0)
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

    def by_node(table: Any) -> Any:
        return table[nodes] if table is not None and table.ndim == 2 else table

    def arranged(network: LayeredNetwork) -> LayeredNetwork:
        *earlier, last = (Layer(layer.weights, by_node(layer.bias)) for layer in network.layers)
        rows = [half + row for half in range(0, last.outputs, len(outputs)) for row in outputs]
        last = Layer({hop: weight[rows] for hop, weight in last.weights.items()}, last.bias[..., rows])
        gains = {"input_gain": by_node(network.input_gain), "output_gain": by_node(network.output_gain)}
        constant = None if network.pooled_bias is None else network.pooled_bias[outputs]
        return replace(network, layers=(*earlier, last), linear_path=None, pooled_bias=constant, **gains)

    network = model.network
    return replace(
        model,
        network=arranged(network)
        if isinstance(network, LayeredNetwork)
        else replace(network, readout=arranged(network.readout)),
        input_units=model.input_units.at(nodes),
        output_units=model.output_units.at(nodes),
        input_profile=None,
    )
