"""Joins a file of node features to a file of edges or a grid, by node id."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.grids.grid import Grid
from lipcore.formats.grids.matpower import read_matpower
from lipcore.formats.grids.pandapower import read_pandapower
from lipcore.formats.node_data import NodeData, similar_id_hint
from lipcore.formats.opening import Series, grid_text, interpret_series, open_series, read_table
from lipcore.formats.plausibility import warn_of_readings
from lipcore.formats.reading import ReadContext, marker_number
from lipcore.formats.tables.cells import as_id
from lipcore.formats.tables.edge_columns import ids_in_edges
from lipcore.formats.tables.edges import read_edges
from lipcore.formats.tables.id_columns import OtherFiles
from lipcore.formats.tables.nodes import read_node_order, read_nodes
from lipcore.formats.tables.table import Table
from lipcore.graph.document import from_document
from lipcore.graph.graph import Graph
from lipcore.graph.summary import isolated_nodes

_GRID_GROWTH = 128
"""An upper estimate of the memory that one byte of a grid file takes once it is parsed."""


def assemble(files: Mapping[str, bytes], context: ReadContext) -> Graph:
    """Build a graph from file contents, keyed by role: `series`, `nodes`, `edges` or `grid`."""
    if "grid" in files and (other := sorted({"edges", "nodes"} & set(files))):
        raise InputError(
            f"grid has its own buses and branches, so it cannot come with {other[0]}. Send only one of them."
        )
    if not {"series", "nodes", "grid"} & set(files):
        raise InputError("There is no file of readings. Send series or nodes, with edges; or send grid.")
    with explaining_guesses(context):
        document = _document_from_grid(files, context) if "grid" in files else _document_from_tables(files, context)
    context.warn_of_unread_options(set(files))
    context.caps.check_document(document)
    reordered_from = document.pop("reordered_from", None)
    case = document.pop("case", None)
    graph = from_document(document, warnings=tuple(context.warnings))
    graph = replace(graph, reordered_from=reordered_from, case=case, file_options=context.file_options())
    if not (isolated := isolated_nodes(graph)):
        return graph
    return replace(graph, warnings=(*graph.warnings, f"{len(isolated)} node(s) have no neighbour: {show(isolated)}."))


@contextmanager
def explaining_guesses(context: ReadContext) -> Iterator[None]:
    """Append the guesses so far to an `InputError`, since a wrong guess often shows only as a later error."""
    try:
        yield
    except InputError as error:
        if not context.guesses:
            raise
        raise type(error)(f"{error} Guessed so far: {' '.join(context.guesses)}") from None


def _document_from_tables(files: Mapping[str, bytes], context: ReadContext) -> dict[str, Any]:
    # The readings are opened first, since they have the first claim to the option `sheet`.
    series = open_series(files["series"], context) if "series" in files else []
    nodes = read_table(files, "nodes", context) if "nodes" in files else None
    edges = read_table(files, "edges", context) if "edges" in files else None
    others = ids_in_edges(edges)
    if nodes is None:
        node_data = interpret_series(series, context, others)
    elif not series:
        node_data = read_nodes(nodes, context, others)
    else:
        listed, pos = read_node_order(nodes, context, others if others.ends else _ids_in_header(series))
        node_data = _align_to(interpret_series(series, context, OtherFiles(set(listed))), listed, "nodes", context)
        if pos is None:
            context.warn("Beside series, nodes gives only the ids and their order.")
        else:
            context.warn("Beside series, nodes gives only the ids, their order and their coordinates.")
            with_features = set(node_data.ids or ())
            node_data = replace(
                node_data, fields=node_data.fields | {"pos": pos[[name in with_features for name in listed]]}
            )
        if absent := _not_in(listed, node_data.ids):
            context.warn(f"{len(absent)} id(s) in nodes have no readings, and are left out: {show(absent)}.")
    warn_of_readings(node_data, "series" if series else "nodes", context)
    if edges is None:
        return node_data.document() | {"edge_index": []}
    return node_data.document() | read_edges(edges, node_data, context)


def _ids_in_header(series: Series) -> OtherFiles:
    """Return what the first row of a series, if it is wide, shows of the node ids."""
    table = series[0][1]
    names = set(map(as_id, table.first_row[1:])) if isinstance(table, Table) else set()
    is_header = isinstance(table, Table) and 0 < len(names) == table.width - 1
    return OtherFiles(ends=[names, names] if is_header else ())


def _document_from_grid(files: Mapping[str, bytes], context: ReadContext) -> dict[str, Any]:
    text = grid_text(files["grid"], context, _GRID_GROWTH)
    grid = (read_pandapower if text.lstrip().startswith("{") else read_matpower)(text, context)
    if not any(grid.in_service):
        raise InputError("grid has no bus in service. Send a grid with at least one.")
    if "series" not in files:
        if context.options.target:
            raise InputError("target names columns of series, but there is only a grid. Send series with it.")
        ids = _bus_ids(grid, None, context)
        return grid.snapshot(ids, context).document() | grid.edges(context) | {"case": grid.as_case(ids, context)}
    others = OtherFiles({*grid.ids, *(grid.names or ())})
    node_data = interpret_series(open_series(files["series"], context), context, others)
    node_data.refuse_unread(others.ids)
    warn_of_readings(node_data, "series", context, zeros=False)
    ids = _bus_ids(grid, node_data.ids, context)
    live = [name for name, in_service in zip(ids, grid.in_service, strict=True) if in_service]
    node_data = _align_to(node_data, ids if node_data.ids else live, "grid", context).ordered(live)
    if absent := _not_in(live, node_data.ids):
        raise InputError(
            f"{len(absent)} bus(es) of grid have no readings in series: {show(absent)}. Give every bus in service "
            "its readings: 0 where nothing is connected, or empty cells where they are not known."
        )
    if 0 in map(marker_number, context.markers):
        context.warn("With missing_value=0, a bus with no injection has no readings. For a grid, leave it out.")
    return node_data.document() | grid.edges(context) | {"case": grid.as_case(ids, context)}


def _bus_ids(grid: Grid, wanted: Sequence[str] | None, context: ReadContext) -> list[str]:
    """Choose between bus indexes and bus names as the node ids. `wanted` is the ids that the series uses."""
    requested = context.options.bus_ids
    if requested == "name" and grid.names is None:
        raise InputError("bus_ids is 'name', but grid is not a pandapower file with a different name for each bus.")
    if grid.names is None or grid.names == grid.ids or requested:
        return grid.names if grid.names and requested == "name" else grid.ids
    by_name = wanted is not None and bool(_not_in(wanted, grid.ids)) and not _not_in(wanted, grid.names)
    chosen, other = ("name", "index") if by_name else ("index", "name")
    context.guess(f"The id of a bus in grid is its {chosen}.", f"set bus_ids={other}")
    return grid.names if by_name else grid.ids


def _not_in(names: Sequence[str], among: Collection[str] | None) -> list[str]:
    present = set(among or ())
    return [name for name in names if name not in present]


def _align_to(node_data: NodeData, listed: list[str], file: str, context: ReadContext) -> NodeData:
    """Put the nodes of a series in the order in which `file` lists them."""
    if node_data.ids is None:
        if len(node_data) != len(listed):
            raise InputError(
                f"series has {len(node_data)} columns of readings and no ids, but {file} has {len(listed)} ids. "
                "Put the ids in a header."
            )
        context.warn(f"series has no ids, so its columns are taken to be in the order of {file}.")
        return node_data.named(listed)
    if unknown := _not_in(node_data.ids, listed):
        raise InputError(
            f"series has readings for {len(unknown)} id(s) that {file} lacks: {show(unknown)}. "
            f"{similar_id_hint(unknown[0], listed)} Correct the ids, or remove those readings."
        )
    ordered = node_data.ordered(listed)
    # A node table states the order on purpose. A grid's order is incidental, so a reordering is recorded.
    in_table = node_data.fields.get("reordered_from", tuple(node_data.ids))
    moved = file == "grid" and list(in_table) != ordered.ids
    return replace(ordered, fields=ordered.fields | {"reordered_from": () if moved else None})
