"""Reads a table of node features for a prediction on a graph that is already known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.assembly import explaining_guesses
from lipcore.formats.node_data import NodeData
from lipcore.formats.opening import interpret_series, open_series, read_table
from lipcore.formats.plausibility import warn_of_readings
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.id_columns import OtherFiles
from lipcore.formats.tables.nodes import read_nodes


def read_new_readings(files: Mapping[str, bytes], context: ReadContext, ids: Sequence[str] | None) -> dict[str, Any]:
    """Return a graph document without edges, from one `series` or `nodes` file. `ids` are the graph's node ids."""
    if len(files) != 1:
        raise InputError(
            f"The form has the files {show(sorted(files))}, but new readings are one file. Send it as readings, "
            "or send a whole graph with edges or grid."
        )
    others = OtherFiles(set(ids or ()))
    with explaining_guesses(context):
        if "series" in files:
            node_data = interpret_series(open_series(files["series"], context), context, others)
            node_data.refuse_unread(ids or ())
        else:
            node_data = read_nodes(read_table(files, "nodes", context), context, others, needs_labels=False)
    warn_of_readings(node_data, next(iter(files)), context)
    context.warn_of_unread_options(set(files))
    if node_data.ids is not None and ids is None:
        node_data = _by_position(node_data, context)
    document = node_data.document()
    context.caps.check_document(document)
    return document


def _by_position(node_data: NodeData, context: ReadContext) -> NodeData:
    """Match a table with ids to a graph without them, by position.

    A long table has been sorted by id. That order is kept only if the ids count from 0 or 1.
    """
    ids = node_data.ids or []
    numbered = any(ids == [str(start + position) for position in range(len(ids))] for start in (0, 1))
    if not numbered and "reordered_from" in node_data.fields:
        if node_data.listed is None:
            raise InputError(
                f"The model's graph has no ids to match {show(ids[:7])} with, and the file lists them in more than "
                "one order. List the nodes in the graph's order at each time, or number them from 0."
            )
        node_data = node_data.ordered(node_data.listed)
    context.warn(
        "The model's graph has no ids, so the nodes of the file are taken in their order: "
        f"{show((node_data.ids or [])[:7])}."
    )
    return replace(node_data, ids=None, fields=node_data.fields | {"reordered_from": None})


def check_columns(document: Mapping[str, Any], wanted: Sequence[str] | None) -> None:
    """Refuse a table that lacks one of the model's features, with a message about columns."""
    names = document.get("feature_names")
    if wanted and names and (absent := [name for name in wanted if name not in names]):
        raise InputError(
            f"The model reads the column(s) {show(absent)}, but the file has numbers only in {show(list(names))}. "
            "Name the columns as they were in training."
        )
