"""A table of new readings for a graph that is already known."""

from collections.abc import Mapping, Sequence
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.assembly import explaining_guesses, read_table
from lipcore.formats.reading import Reading
from lipcore.formats.tables.nodes import read_nodes
from lipcore.formats.tables.series import read_series, warn_of_zeros


def read_new_readings(files: Mapping[str, bytes], reading: Reading, ids: Sequence[str] | None) -> dict[str, Any]:
    """`x` and what describes it, from one file: `series` or `nodes`. `ids` are those of the graph."""
    if len(files) != 1:
        raise InputError(
            f"The form has the files {show(sorted(files))}, but new readings are one file. Send it as readings, "
            "or send a whole graph with edges or grid."
        )
    with explaining_guesses(reading):
        if "series" in files:
            sensors = read_series(read_table(files, "series", reading), reading, set(ids or ()))
            warn_of_zeros(sensors, reading)
        else:
            sensors = read_nodes(read_table(files, "nodes", reading), reading, known=set(ids or ()))
    document = sensors.document()
    if sensors.ids is not None and ids is None:
        reading.warn("The model's graph has no ids, so the nodes of the file are taken in their order.")
        document["node_ids"] = None
    reading.caps.check_document(document)
    return document


def with_features(document: dict[str, Any], wanted: Sequence[str] | None, reading: Reading) -> dict[str, Any]:
    """Without the columns that a model does not read, such as its targets."""
    names = document.get("feature_names")
    if not (wanted and names) or set(wanted) == set(names):
        return document
    if absent := [name for name in wanted if name not in names]:
        raise InputError(
            f"The model reads the column(s) {show(absent)}, but the file has numbers only in {show(list(names))}. "
            "Name the columns as they were in training."
        )
    reading.warn(f"The model does not read the column(s) {show([name for name in names if name not in wanted])}.")
    columns = [names.index(name) for name in wanted]
    return document | {"feature_names": wanted, **{name: document[name][..., columns] for name in ("x", "missing")}}
