"""A table of new readings for a graph that is already known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.assembly import explaining_guesses, read_table
from lipcore.formats.reading import Reading
from lipcore.formats.sensors import Sensors
from lipcore.formats.tables.nodes import read_nodes
from lipcore.formats.tables.series import read_series, warn_of_zeros


def read_new_readings(files: Mapping[str, bytes], reading: Reading, ids: Sequence[str] | None) -> dict[str, Any]:
    """`x` and what describes it, from one file: `series` or `nodes`. `ids` are those of the graph."""
    if len(files) != 1:
        raise InputError(
            f"The form has the files {show(sorted(files))}, but new readings are one file. Send it as readings, "
            "or send a whole graph with edges or grid."
        )
    if unread := reading.options.unread(set(files)):
        reading.warn(f"Option(s) that none of these files reads are ignored: {', '.join(unread)}.")
    with explaining_guesses(reading):
        if "series" in files:
            sensors = read_series(read_table(files, "series", reading), reading, set(ids or ()))
            warn_of_zeros(sensors, reading)
        else:
            sensors = read_nodes(read_table(files, "nodes", reading), reading, known=set(ids or ()))
    if sensors.ids is not None and ids is None:
        sensors = _by_position(sensors, reading)
    document = sensors.document()
    reading.caps.check_document(document)
    return document


def _by_position(sensors: Sensors, reading: Reading) -> Sensors:
    """For a graph without ids. A long table comes sorted by id, which is right only where its ids number the nodes."""
    ids = sensors.ids or []
    numbered = any(ids == [str(start + place) for place in range(len(ids))] for start in (0, 1))
    if not numbered and "reordered_from" in sensors.fields:
        if sensors.listed is None:
            raise InputError(
                f"The model's graph has no ids to match {show(ids[:7])} with, and the file lists them in more than "
                "one order. List the nodes in the graph's order at each time, or number them from 0."
            )
        sensors = sensors.ordered(sensors.listed)
    reading.warn(
        "The model's graph has no ids, so the nodes of the file are taken in their order: "
        f"{show((sensors.ids or [])[:7])}."
    )
    return replace(sensors, ids=None, fields=sensors.fields | {"reordered_from": None})


def check_columns(document: Mapping[str, Any], wanted: Sequence[str] | None) -> None:
    """Says in the terms of a table that it lacks a feature of the model."""
    names = document.get("feature_names")
    if wanted and names and (absent := [name for name in wanted if name not in names]):
        raise InputError(
            f"The model reads the column(s) {show(absent)}, but the file has numbers only in {show(list(names))}. "
            "Name the columns as they were in training."
        )
