"""The files that `read_files` takes, and its options. The API schema and the docs derive from this file."""

from dataclasses import dataclass, field, fields
from typing import Any

from lipcore.options.rules import AnyOf, Choice, Declared, Flag, ListOf, Number, Text, Whole, declare

FILES = {
    "series": "Readings over time, in CSV or Parquet: wide (a column per sensor) or long (a row per time and sensor).",
    "nodes": "A table with a row per node. Beside `series`, it gives only the ids, their order and any coordinates.",
    "edges": "An edge list, a distance list or an adjacency matrix, in CSV or Parquet.",
    "grid": "Instead of `edges` and `nodes`: a MATPOWER case or a pandapower JSON file.",
}

_NAME = Text(r".{1,200}", "a column's name or number")


class _Columns(AnyOf):
    """Columns as a list, or as one text with commas."""

    def __init__(self) -> None:
        super().__init__(Text(r".{1,10000}", "names with commas between them"), ListOf(_NAME, longest=1000))

    def canonical(self, value: Any) -> tuple[str, ...]:
        return tuple(name.strip() for name in (value.split(",") if isinstance(value, str) else value))

    def words(self) -> str:
        return "columns by name or number, as a list or with commas between them"


def _option(rule: Any, files: str, meaning: str) -> Any:
    """An option that is worked out from the files unless it is given. Only `files` read it."""
    return field(default=None, metadata=declare(rule, meaning, chosen=True) | {"files": files.split()})


_READINGS = "series nodes"
_TABLES = "series nodes edges"
_HEADER = "Whether the first row of `{}` names the columns."


@dataclass(frozen=True, kw_only=True)
class FileOptions(Declared):
    """How to read the files. Each option either states a fact about them or corrects a guess."""

    target: tuple[str, ...] | None = _option(
        _Columns(), _READINGS, "The columns of a long series or a node table that become `y`."
    )
    target_type: str | None = _option(
        Choice("classes", "numbers"),
        _READINGS,
        "What `target` holds. By default, classes for text, true and false, or up to 20 different whole numbers.",
    )
    ignore: tuple[str, ...] | None = _option(_Columns(), _READINGS, "Columns of the readings to leave out.")
    missing_value: float | str | None = _option(
        AnyOf(Number(-1e39, 1e39), Text(r".{1,200}", "a text")),
        _READINGS,
        "What stands for a missing reading or numeric target, besides an empty cell and NA.",
    )
    layout: str | None = _option(Choice("wide", "long"), "series", "The layout of `series`.")
    id_column: str | None = _option(_NAME, _READINGS, "The column of ids in a long series, or else in `nodes`.")
    time_column: tuple[str, ...] | None = _option(
        _Columns(), "series", "The column of times, or the column of dates and then that of the time of day."
    )
    time_unit: str | None = _option(
        Choice("step", "s", "ms", "us", "ns", "spreadsheet", "digits"),
        "series",
        "What a number in the time column is: a count that only gives the order, Unix time in that unit, "
        "a spreadsheet's day number, or the digits of a date, as in 202403010805.",
    )
    day_first: bool | None = _option(Flag(), "series", "True if 01/03/2024 is in March, false if it is in January.")
    time_zone: str | None = _option(
        Text(r"[A-Za-z0-9_+/-]{1,64}", "a zone's name, such as Europe/Paris"),
        "series",
        "The zone of the clock. With it, the hour that a clock change repeats is read as two, in the file's order.",
    )
    merge_times: str | None = _option(
        Choice("first", "last", "mean"),
        "series",
        "What to keep where a sensor has different readings for one time. Of classes, `mean` keeps the first.",
    )
    directed: bool | None = _option(
        Flag(), "edges", "Whether an edge goes one way only. By default, true where the two directions differ."
    )
    edge_values: str | None = _option(
        Choice("weight", "distance"),
        "edges",
        "A distance d becomes the weight exp(−(d/σ)²), and weights under 0.1 are left out.",
    )
    distance_scale: float | None = _option(
        Number(1e-30, 1e30), "edges", "σ, in the unit of the distances. By default, their standard deviation."
    )
    merge_edges: str | None = _option(
        Choice("max", "min", "mean", "sum", "first", "last"),
        "edges",
        "How to merge the values of an edge that is listed more than once. By default they must be equal.",
    )
    edge_layout: str | None = _option(Choice("list", "matrix"), "edges", "The layout of `edges`.")
    edge_columns: tuple[str, ...] | None = _option(
        _Columns(), "edges", "The columns of an edge list: source, target and, if there is one, value."
    )
    bus_ids: str | None = _option(
        Choice("index", "name"),
        "grid",
        "What identifies a pandapower bus. By default its index, unless `series` fits only the names.",
    )
    series_header: bool | None = _option(Flag(), "series", _HEADER.format("series"))
    nodes_header: bool | None = _option(Flag(), "nodes", _HEADER.format("nodes"))
    edges_header: bool | None = _option(Flag(), "edges", _HEADER.format("edges"))
    skip_rows: int | None = _option(
        Whole(0, 10_000), _READINGS, "How many rows stand above the table of readings, empty ones included."
    )
    separator: str | None = _option(
        Choice("comma", "semicolon", "tab", "pipe", "space"), _TABLES, "What separates the cells of every CSV file."
    )
    decimal: str | None = _option(
        Choice("point", "comma"), _TABLES, "The decimal mark of every CSV file. The other mark may group thousands."
    )
    encoding: str | None = _option(
        Text(r"[A-Za-z0-9_-]{1,40}", "an encoding's name, such as cp1251"),
        "series nodes edges grid",
        "The encoding of text that is not Unicode. By default, Windows-1252.",
    )

    def unread(self, files: set[str]) -> list[str]:
        """The options that are given, but that none of these files reads."""
        given = [option for option in fields(self) if getattr(self, option.name) is not None]
        return [option.name for option in given if not files.intersection(option.metadata["files"])]
