"""The split that a model was trained with."""

from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Ints
from lipcore.graph.splits import PARTS, splits_nodes
from lipcore.models.examples import examples_of
from lipcore.models.model import Model
from lipcore.models.power_flow import refuse_power_flow


def split_of(model: Model, data: GraphSource) -> dict[str, Ints]:
    """The positions of the `train`, `validation` and `test` nodes; or graphs, or snapshots, if those are split.

    A forecast is listed by the last snapshot of its window. `data` must be what the model was trained on.
    """
    refuse_power_flow(model, "is trained on scenarios, so it has no split. Its metrics list their outages.")
    graph = read_graph(data)
    if model.training is None or graph.hash != model.training.data_hash:
        raise InputError("The split is that of the model's training data, but this data differs. Pass that data.")
    examples = examples_of(graph, model.layout, model.options)
    if graph.x.ndim == 3 and not splits_nodes(graph):
        return {name: examples.ends[examples.holding(part)] for name, part in PARTS.items()}
    return {name: (examples.split == part).any(axis=0).nonzero()[0] for name, part in PARTS.items()}
