"""Checks that a graph's readings are what a model takes."""

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, first, place
from lipcore.graph.graph import Graph
from lipcore.models.model import Model


def refuse_missing(graph: Graph) -> None:
    if graph.missing is not None:
        index = first(graph.missing)
        raise InputError(
            f"The reading {place('x', index)} (node {index[-2]}, feature {index[-1]}) is missing, and "
            f"{int(graph.missing.sum())} are in all. Training and prediction need every reading: fill them in."
        )


def readings_for(model: Model, graph: Graph) -> Array:
    """The graph's `x`, with its columns in the model's order where both have feature names."""
    expected = model.network.inputs
    if graph.features != expected:
        raise InputError(
            f"Row 0 of x, like every row, has {graph.features} features, but the model expects {expected}. "
            "Send the columns that it was trained on."
        )
    refuse_missing(graph)
    ours, theirs = model.feature_names, graph.feature_names
    if ours is None or theirs is None or ours == theirs:
        return graph.x
    columns = {name: column for column, name in enumerate(theirs)}
    if absent := [name for name in ours if name not in columns]:
        raise InputError(
            f"feature_names lacks {show(absent)}, which the model was trained on. Send those columns, or "
            "leave feature_names out to match columns by position."
        )
    return graph.x[..., [columns[name] for name in ours]]
