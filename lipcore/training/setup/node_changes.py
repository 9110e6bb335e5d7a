"""A warm start of a forecast on a network that has gained or lost sensors."""

from dataclasses import dataclass, replace

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Bools
from lipcore.graph.graph import Graph
from lipcore.models.model import Model


@dataclass(frozen=True, eq=False)
class NodeChanges:
    model: Model
    """With a row of weights for each of the graph's nodes, in its order. It is only a start for training."""
    new: Bools
    """[N]: the nodes that the earlier model did not have."""
    warning: str


def node_changes(init: Model, graph: Graph) -> NodeChanges | None:
    """None if the sensors are the same, or if either side has no ids to tell by.

    A sensor that stayed keeps its weights. A new one starts from those of the most typical old sensor, which is the
    one with the median mean.
    """
    old_ids = init.node_ids
    ids = graph.node_ids
    if init.options.task != "forecast" or old_ids is None or ids is None or set(old_ids) == set(ids):
        return None
    old_position = {node: position for position, node in enumerate(old_ids)}
    added = [node for node in ids if node not in old_position]
    retired = [node for node in old_ids if node not in graph.position_of]
    if len(added) == len(ids):
        raise InputError(
            f"The data has the sensors {show(added)}, and the model in init has {show(retired)}, so they share none. "
            "Spell the ids as they were in training, or leave init out."
        )
    typical = int(np.argsort(init.output_units.offset[..., 0].reshape(-1))[len(old_ids) // 2])
    sources = np.array([old_position.get(node, typical) for node in ids])
    model = replace(
        init,
        network=init.network.reordered(sources, list(range(init.network.outputs))),
        input_units=init.input_units.at(sources),
        output_units=init.output_units.at(sources),
        node_ids=ids,
    )
    warning = f"{len(ids) - len(added)} sensor(s) carry over from the model in init."
    warning += f" {len(added)} are new: {show(added)}." if added else ""
    warning += f" {len(retired)} are retired: {show(retired)}." if retired else ""
    return NodeChanges(model, np.array([node not in old_position for node in ids]), warning)
