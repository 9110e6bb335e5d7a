"""The split that a model was trained with."""

from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Ints
from lipcore.graph.splits import PARTS, node_split
from lipcore.models.model import Model


def split_of(model: Model, data: GraphSource) -> dict[str, Ints]:
    """The positions of the `train`, `validation` and `test` nodes. `data` must be what the model was trained on."""
    graph = read_graph(data)
    if model.training is None or graph.labels is None or graph.hash != model.training.data_hash:
        raise InputError("The split is that of the model's training data, but this data differs. Pass that data.")
    split = node_split(graph, graph.labels, seed=model.options.seed)
    return {name: (split == part).nonzero()[0] for name, part in PARTS.items()}
