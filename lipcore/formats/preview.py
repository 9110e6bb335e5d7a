"""How a set of files is read: its first rows as they were understood, and the options that correct each guess."""

import re
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.assembly import assemble
from lipcore.formats.reading import ReadContext
from lipcore.graph.graph import UNLABELLED, Graph
from lipcore.graph.summary import summarise
from lipcore.options.files import FileOptions

_ROWS = 6
_COLUMNS = 8

_QUOTED = re.compile(r"""(?<!\w)'[^']*'|"[^"]*\"""")
_REMEDY = re.compile(r"\b(?:[Ss]et|[Cc]orrect|(?:it|them) (?:to|in)|or(?: to)?) (\w+)|\b(\w+)=|\b(\w+_\w+)\b")
"""How the readers' messages name an option."""

Table = dict[str, list[Any]]


def preview_files(files: Mapping[str, bytes], context: ReadContext) -> dict[str, Any]:
    """Files that cannot be read give a `problem`, with the notes up to there, since a wrong guess may be its cause."""
    try:
        graph = assemble(files, context)
    except InputError as error:
        problem = str(error).removesuffix(f" Guessed so far: {' '.join(context.guesses)}")
        return {"problem": _note(problem), "notes": list(map(_note, context.warnings))}
    return {
        "notes": list(map(_note, graph.warnings)),
        "summary": summarise(graph),
        "readings": _wide_rows(graph) if _is_wide(graph) else _long_rows(graph),
        "edges": _edge_rows(graph),
    }


def _note(text: str) -> dict[str, Any]:
    named = ("".join(groups) for groups in _REMEDY.findall(_QUOTED.sub("", text)))
    return {"text": text, "options": [name for name in dict.fromkeys(named) if name in FileOptions.validators()]}


def _is_wide(graph: Graph) -> bool:
    return graph.x.ndim == 3 and graph.features == 1 and graph.labels is None


def _node(graph: Graph, node: int) -> str:
    return graph.node_ids[node] if graph.node_ids else str(node)


def _time(graph: Graph, snapshot: int) -> str:
    return graph.timestamps[snapshot] if graph.timestamps else str(snapshot)


def _number(value: np.floating[Any]) -> float | None:
    """With the fewest digits that give the stored number."""
    return None if np.isnan(value) else float(str(value))


def _readings(graph: Graph, snapshot: int, node: int) -> list[float | None]:
    place = (snapshot, node) if graph.x.ndim == 3 else (node,)
    values = graph.x[place] if graph.missing is None else np.where(graph.missing[place], np.nan, graph.x[place])
    return list(map(_number, values[:_COLUMNS]))


def _labels(graph: Graph, snapshot: int, node: int) -> list[Any]:
    if (labels := graph.labels) is None:
        return []
    value = labels.values[(snapshot, node) if graph.x.ndim == 3 else node]
    if labels.classes is None:
        return list(map(_number, value[:_COLUMNS]))
    return [None if value == UNLABELLED else str(labels.classes[value])]


def _wide_rows(graph: Graph) -> Table:
    nodes = range(min(graph.nodes, _COLUMNS))
    rows = [
        [_time(graph, snapshot), *(_readings(graph, snapshot, node)[0] for node in nodes)]
        for snapshot in range(min(graph.snapshots, _ROWS))
    ]
    return {"columns": ["time", *(_node(graph, node) for node in nodes)], "rows": rows, "targets": []}


def _long_rows(graph: Graph) -> Table:
    features = graph.feature_names or [f"feature {column + 1}" for column in range(min(graph.features, _COLUMNS))]
    targets: list[str] = []
    if (labels := graph.labels) is not None:
        numbered = [f"target {column + 1}" for column in range(labels.outputs)]
        targets = ["class"] if labels.classes else list(labels.names or numbered)[:_COLUMNS]
    places = product(range(min(graph.snapshots, _ROWS)), range(min(graph.nodes, _ROWS)))
    rows = [
        [_time(graph, snapshot), _node(graph, node), *_readings(graph, snapshot, node), *_labels(graph, snapshot, node)]
        for snapshot, node in islice(places, _ROWS)
    ]
    columns = ["time", "node", *features[:_COLUMNS], *targets]
    first = 0 if graph.x.ndim == 3 else 1
    positions = list(range(len(columns) - first))[len(columns) - first - len(targets) :]
    return {"columns": columns[first:], "rows": [row[first:] for row in rows], "targets": positions}


def _edge_rows(graph: Graph) -> Table:
    edges = graph.edges
    rows = [
        [_node(graph, int(source)), _node(graph, int(target)), _number(weight)]
        for source, target, weight in zip(*edges.index[:, :_ROWS], edges.weight[:_ROWS], strict=True)
    ]
    return {"columns": ["from", "to", "weight"], "rows": rows, "targets": []}
