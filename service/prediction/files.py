"""The files of a form for POST /predict, turned into the fields of the same request in JSON."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lipcore import Graph, InputError, Model
from lipcore.formats.reading import Reading
from lipcore.models.matching import MatchedInput
from lipcore.options.files import FileOptions
from service.http.fields import READINGS
from service.http.uploads import Upload

_OF_ANY_TABLE = ("separator", "decimal", "encoding")


def holds_input(upload: Upload) -> bool:
    """False for a form that only adds a table of limits or a document to the request."""
    return not upload.files or not upload.files.keys() <= {"limits", "document"}


def holds_graph(upload: Upload) -> bool:
    return bool(upload.files.keys() & {"edges", "grid"})


def input_fields(upload: Upload, model: Model, stored: Graph | None) -> tuple[dict[str, Any], list[str]]:
    """`graph`, or new readings for `stored`, and the guesses about them.

    `reordered_from` is among the fields where the rows of new readings are not in their table's order.
    """
    from lipcore.formats.new_readings import check_columns, read_new_readings  # It loads pandas.

    files = {name: content for name, content in upload.files.items() if name not in ("limits", "document")}
    if "readings" in files:
        if files.keys() & {"series", "nodes"}:
            raise InputError("The form has readings beside series or nodes. Send the readings once.")
        over_time = stored.x.ndim == 3 if stored else bool("grid" in files or model.options.window or model.nodes)
        files["series" if over_time else "nodes"] = files.pop("readings")
    if stored is None:
        return {"graph": replace(upload, files=files).graph()}, []
    reading = Reading(FileOptions.from_mapping(upload.options), upload.caps)
    document = read_new_readings(files, reading, stored.node_ids)
    check_columns(document, model.feature_names)
    fields = {name: document[name] for name in (*READINGS, "reordered_from") if document.get(name) is not None}
    return fields, reading.warnings


def with_limit_table(limits: object, upload: Upload, matched: MatchedInput) -> tuple[object, list[str]]:
    """`limits` with the form's table as its `nodes`, and the guesses about that table."""
    from lipcore.formats.assembly import explaining_guesses, read_table  # It loads pandas.
    from lipcore.formats.tables.limits import read_limit_table

    limits = {} if limits is None else limits
    if not isinstance(limits, Mapping):
        return limits, []
    if limits.get("nodes") is not None:
        raise InputError("The request has both limits.nodes and a file of limits. Send only one of them.")
    reading = Reading(FileOptions.from_mapping(upload.options), upload.caps)
    with explaining_guesses(reading):
        table = read_table(upload.files, "limits", reading)
        targets = matched.model.output_names or ()
        nodes = read_limit_table(table, reading, ids=matched.graph.position_of, targets=targets)
    return {**limits, "nodes": nodes}, reading.warnings


def unread_options(upload: Upload) -> list[str]:
    """For a form without a table of readings."""
    read = _OF_ANY_TABLE if "limits" in upload.files else ()
    unread = [name for name in upload.options if name not in read]
    return [f"Option(s) that none of these files reads are ignored: {', '.join(unread)}."] if unread else []
