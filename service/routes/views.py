"""What the console shows of a data set: where to draw its nodes, and one node's readings over time."""

from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Response

from lipclient import answers
from lipcore import InputError
from lipcore.graph.graph import UNLABELLED, Graph
from service.context import TeamContext

_MAX_VALUES = 10**6

router = APIRouter(tags=["data sets"])


@router.get("/datasets/{id}/drawing", response_model=answers.Drawing)
async def get_drawing(id: str, context: TeamContext) -> Response:
    """Where to draw each node: by its coordinates, or else by a layout. A very large graph is thinned."""
    content = await context.compute(lambda: orjson.dumps(context.drawing(id), option=orjson.OPT_SERIALIZE_NUMPY))
    return Response(content, media_type="application/json")


@router.get("/datasets/{id}/readings", response_model=answers.Readings)
def get_readings(
    id: str,
    context: TeamContext,
    node: Annotated[int, Query(ge=0, description="The node's position.")] = 0,
    snapshot: Annotated[int, Query(description="The position of the last snapshot; -1 is the latest.")] = -1,
    count: Annotated[int, Query(ge=1, le=10_000, description="The most snapshots.")] = 48,
) -> Any:
    """One node's readings and labels, in the snapshots that lead up to `snapshot`."""
    graph = context.graph(id)
    if node >= graph.nodes:
        raise InputError(f"node is {node}, but must be a position from 0 to {graph.nodes - 1}.")
    if not -graph.snapshots <= snapshot < graph.snapshots:
        raise InputError(
            f"snapshot is {snapshot}, but must be a position from {-graph.snapshots} to {graph.snapshots - 1}."
        )
    stop = snapshot % graph.snapshots + 1
    width = graph.features + (graph.labels.outputs if graph.labels and not graph.labels.classes else 0)
    steps = slice(max(stop - min(count, max(_MAX_VALUES // width, 1)), 0), stop)
    shape = (graph.snapshots, graph.nodes, graph.features)
    x = graph.x.reshape(shape)[steps, node].astype(object)
    if graph.missing is not None:
        x[graph.missing.reshape(shape)[steps, node]] = None
    return {
        "snapshots": list(range(steps.start, stop)),
        "timestamps": graph.timestamps and graph.timestamps[steps],
        "x": x.tolist(),
        "y": _labels(graph, node, steps),
    }


def _labels(graph: Graph, node: int, steps: slice) -> list[Any] | None:
    if (labels := graph.labels) is None:
        return None
    values = labels.values if graph.x.ndim == 3 else labels.values[None]
    values = values[steps, node if values.shape[1] == graph.nodes else graph.graph_of_node[node]]
    if labels.classes is not None:
        return [None if value == UNLABELLED else labels.classes[value] for value in values]
    listed = values.astype(object)
    listed[np.isnan(values)] = None
    return list(listed.tolist())
