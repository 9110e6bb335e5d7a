"""Reads a table of readings for a `power_flow` model: a row for each bus, or for each time and bus."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.assembly import assemble, explaining_guesses
from lipcore.formats.opening import joined_table, open_series
from lipcore.formats.plausibility import warn_of_readings
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.id_columns import OtherFiles
from lipcore.formats.tables.layout import with_header
from lipcore.formats.tables.series import read_series
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.values import kept_columns, row_numbers
from lipcore.inference.grid.readings import GridInput, from_readings, own_schedule, schedule_of
from lipcore.models.model import Model
from lipcore.models.power_flow import FEATURES

_READINGS = ("readings", "series", "nodes")
_NO_TIMES = "No column of series is read as the time"


def from_files(
    model: Model, files: Mapping[str, bytes], context: ReadContext, base: GridInput | None = None
) -> GridInput:
    """`files` has one table of readings, a `grid` whose schedule stands in for that of `base`, or both."""
    tables = [name for name in files if name in _READINGS]
    if len(tables) > 1 or files.keys() - {*_READINGS, "grid"}:
        raise InputError(
            f"The form has the files {show(sorted(files))}, but a power_flow model takes one table as readings, and "
            "holds its own edges. List the branches that are out in outages."
        )
    if "grid" in files:
        # The grid reader's own warnings are about making a data set, and are left out.
        base = schedule_of(model, assemble({"grid": files["grid"]}, context.scratch()))
    grid_input = base or own_schedule(model)
    if tables:
        with explaining_guesses(context):
            grid_input = _from_table(model, files[tables[0]], context, base)
    context.warn_of_unread_options({"grid" if name == "grid" else "series" for name in files})
    matched = grid_input.matched
    return replace(grid_input, matched=replace(matched, warnings=(*context.warnings, *matched.warnings)))


def _from_table(model: Model, content: bytes, context: ReadContext, base: GridInput | None) -> GridInput:
    document, unread = read_table(model, content, context)
    readings = {name: value for name, value in document.items() if name not in ("y", "target_names")}
    grid_input = from_readings(model, readings, unread=unread, base=base)
    matched = grid_input.matched
    return replace(grid_input, matched=replace(matched, graph=replace(matched.graph, reordered_from=())))


def read_table(model: Model, content: bytes, context: ReadContext) -> tuple[dict[str, Any], list[str]]:
    """A graph document with no edges, and the names of the columns that gave no numbers."""
    buses = model.node_ids or ()
    others = OtherFiles(set(buses))
    table = joined_table(open_series(content, context), context, others)
    if table is None:
        raise InputError("The readings are an array with no names. Send a table, or an npz as the whole body.")
    headed = with_header(table, context, others.ids)
    if not set(FEATURES).isdisjoint(headed.names or ()) and context.options.layout is None:
        context = replace(context, options=replace(context.options, layout="long"))
    data = read_series(table, context, others)
    data.refuse_unread(buses)
    warn_of_readings(data, "series", context, zeros=False)
    if not (names := data.fields.get("feature_names")):
        raise InputError(
            "The table is read as wide, with a column for each bus, so its readings have no name. Give it the columns "
            "bus, p_mw and q_mvar, or say what it holds with target, such as target=p_mw."
        )
    unread = _unread_columns(headed, names, context)
    # The answer has the case's order of buses, whatever that of the table.
    data = data.ordered([*buses, *(bus for bus in data.ids if bus not in others.ids)]) if data.ids else data
    kept = ("x", "missing", "node_ids", "y", "target_names")
    document = {name: value for name, value in data.document().items() if name in kept and value is not None}
    if "time_column" not in context.decided and len(data.x) == 1:
        document |= {name: document[name][0] for name in document.keys() & {"x", "missing", "y"}}
        context.warnings[:] = [text for text in context.warnings if not text.startswith(_NO_TIMES)]
    document |= {"feature_names": names, "timestamps": data.fields.get("timestamps")}
    context.caps.check_document(document)
    context.caps.check_shape("x", (len(data.x), len(buses), len(FEATURES)))
    return document, unread


def _unread_columns(table: Table, read: Sequence[str], context: ReadContext) -> list[str]:
    """The columns of a long table that gave no readings, and are not its ids, its times or ignored."""
    if "id_column" not in context.decided:
        return []
    ids = table.recall(context.decided["id_column"])
    if any(table.name(column) in FEATURES for column in ids):
        raise InputError("The table has no column of bus ids. Add one, named bus.")
    columns = kept_columns(table, context.scratch())
    known = {*ids, *row_numbers(table, columns)}
    known.update(*(table.recall(context.decided.get(option)) for option in ("time_column", "ignore")))
    unread = [table.name(column) for column in columns if column not in known and table.name(column) not in read]
    if unusable := [name for name in unread if name in FEATURES]:
        raise InputError(
            f"The column(s) {show(unusable)} hold no readings. Write numbers without units, or to take them from the "
            "case, remove those columns."
        )
    return unread
