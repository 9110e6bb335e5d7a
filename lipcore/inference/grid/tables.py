"""Reads a table of readings for a `power_flow` model: a row for each bus, or for each time and bus."""

from collections.abc import Mapping
from dataclasses import replace

from lipcore.errors import InputError, show
from lipcore.formats.assembly import assemble, explaining_guesses, read_table
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables import layout
from lipcore.formats.tables.series import read_series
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
        base = schedule_of(model, assemble({"grid": files["grid"]}, replace(context, warnings=[], guesses=[])))
    if unread := context.options.unread({"grid" if name == "grid" else "series" for name in files}):
        context.warn(f"Option(s) that none of these files reads are ignored: {', '.join(unread)}.")
    grid_input = base or own_schedule(model)
    if tables:
        with explaining_guesses(context):
            grid_input = _from_table(model, files[tables[0]], context, base)
    matched = grid_input.matched
    return replace(grid_input, matched=replace(matched, warnings=(*context.warnings, *matched.warnings)))


def _from_table(model: Model, content: bytes, context: ReadContext, base: GridInput | None) -> GridInput:
    known = set(model.node_ids or ())
    table = read_table({"series": content}, "series", context)
    headed = layout.with_header(table, context, known)
    columns = kept_columns(headed, context)
    times = layout.time_columns(headed, columns, context, known)
    if any(headed.name(column) in FEATURES for column in columns) and context.options.layout is None:
        context = replace(context, options=replace(context.options, layout="long"))
    data = read_series(table, context, known)
    names = data.fields.get("feature_names")
    if not names:
        raise InputError(
            "The table is read as wide, with a column for each bus, so its readings have no name. Give it the columns "
            "bus, p_mw and q_mvar, or say what it holds with target, such as target=p_mw."
        )
    id_column = layout.id_column(headed, [column for column in columns if column not in times], times, context)
    if id_column is not None and headed.name(id_column) in FEATURES:
        raise InputError("The table has no column of bus ids. Add one, named bus.")
    others = set(columns) - {*times, id_column, *row_numbers(headed, columns)} if id_column is not None else set()
    unread = [headed.name(column) for column in sorted(others) if headed.name(column) not in names]
    if unusable := [name for name in unread if name in FEATURES]:
        raise InputError(
            f"The column(s) {show(unusable)} hold no readings. Write numbers without units, or to take them from the "
            "case, remove those columns."
        )
    # The answer has the case's order of buses, whatever that of the table.
    unknown = [bus for bus in data.ids or () if bus not in known]
    data = data.ordered([*(model.node_ids or ()), *unknown]) if data.ids else data
    document = {name: value for name, value in data.document().items() if name in ("x", "missing", "node_ids")}
    if not times and len(data.x) == 1:
        document |= {name: document[name][0] for name in ("x", "missing")}
        context.warnings[:] = [text for text in context.warnings if not text.startswith(_NO_TIMES)]
    document |= {"feature_names": names, "timestamps": data.fields.get("timestamps")}
    context.caps.check_document(document)
    context.caps.check_shape("x", (len(data.x), len(known), len(FEATURES)))
    grid_input = from_readings(model, document, unread=unread, base=base)
    matched = grid_input.matched
    return replace(grid_input, matched=replace(matched, graph=replace(matched.graph, reordered_from=())))
