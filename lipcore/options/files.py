"""The files that `read_files` takes, and its options."""

# ruff: noqa: RUF009  `_applies_to` returns a `field`.

from dataclasses import dataclass, field, fields
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from lipcore.options.constraints import Range, items, matching, one_of, validate_as
from lipcore.options.validation import BaseOptions

FILES = {
    "series": "Readings over time: wide (a column per sensor) or long (a row per time and sensor). CSV, Parquet, "
    "Excel, HDF5 or npz, perhaps in gzip or zip. Several files, such as one per day, are joined.",
    "nodes": "A table with a row per node. Beside `series`, it gives only the ids, their order and any coordinates.",
    "edges": "An edge list, a distance list or an adjacency matrix, in any format that `series` may have.",
    "grid": "Instead of `edges` and `nodes`: a MATPOWER case or a pandapower JSON file.",
}


def _split_columns(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for name in (value.split(",") if isinstance(value, str) else value))


def _applies_to(*files: str) -> Any:
    """An option for these files. By default it is None, and is inferred from their content."""
    return field(default=None, metadata={"files": files})


_Column = Annotated[str, matching(r".{1,200}", "a column's name or number")]
_ColumnText = Annotated[str, matching(r".{1,10000}", "names with commas between them")]
_Columns = Annotated[
    tuple[str, ...],
    validate_as(_ColumnText | Annotated[tuple[_Column, ...], items(1000)]),
    AfterValidator(_split_columns),
    Field(title="columns by name or number, as a list or with commas between them"),
]
_MissingValue = Annotated[float, Range(-1e39, 1e39)] | Annotated[str, matching(r".{1,200}", "a text")]
_MissingValues = _MissingValue | Annotated[tuple[_MissingValue, ...], items(20)]
_Sheet = Annotated[str, matching(r".{1,200}", "a sheet's name")]
_TimeUnit = Annotated[str, one_of("step", "s", "ms", "us", "ns", "spreadsheet", "digits")]
_TimeZone = Annotated[str, matching(r"[A-Za-z0-9_+/-]{1,64}", "a zone's name, such as Europe/Paris")]
_Separator = Annotated[str, one_of("comma", "semicolon", "tab", "pipe", "space")]
_Encoding = Annotated[str, matching(r"[A-Za-z0-9_-]{1,40}", "an encoding's name, such as cp1251")]


@dataclass(frozen=True, kw_only=True)
class FileOptions(BaseOptions):
    """How to read the files. Each option either states a fact about them or corrects a guess."""

    target: _Columns | None = _applies_to("series", "nodes")
    """The columns of a long series or a node table that become `y`."""

    target_type: Annotated[str, one_of("classes", "numbers")] | None = _applies_to("series", "nodes")
    """What `target` holds. By default, classes for text, true and false, or up to 20 different whole numbers."""

    ignore: _Columns | None = _applies_to("series", "nodes")
    """Columns of the readings to leave out."""

    missing_value: _MissingValues | None = _applies_to("series", "nodes")
    """What stands for a missing reading or numeric target, besides an empty cell and NA. For several, give a list,
    or repeat the field or the flag."""

    sheet: _Sheet | None = _applies_to("series", "nodes", "edges")
    """The sheet of a workbook to read, or the table in an HDF5 file, an npz or a zip. By default, the one that fits."""

    nodes_sheet: _Sheet | None = _applies_to("nodes")
    """The same for `nodes` alone."""

    edges_sheet: _Sheet | None = _applies_to("edges")
    """The same for `edges` alone."""

    layout: Annotated[str, one_of("wide", "long")] | None = _applies_to("series")
    """The layout of `series`."""

    id_column: _Column | None = _applies_to("series", "nodes")
    """The column of ids in a long series, or else in `nodes`."""

    time_column: _Columns | None = _applies_to("series")
    """The column of times. Or several, in this order: a date, or a year, month and day; a time of day, or an hour and
    perhaps a minute; a zone's abbreviation."""

    time_unit: _TimeUnit | None = _applies_to("series")
    """What a number in the time column is: a count that only gives the order, Unix time in that unit, a spreadsheet's
    day number, or the digits of a date, as in 202403010805."""

    day_first: bool | None = _applies_to("series")
    """True if 01/03/2024 is in March, false if it is in January."""

    time_zone: _TimeZone | None = _applies_to("series")
    """The zone of the clock. With it, the hour that a clock change repeats is read as two, in the file's order."""

    merge_times: Annotated[str, one_of("first", "last", "mean")] | None = _applies_to("series")
    """What to keep where a sensor has different readings for one time. For class labels, `mean` keeps the first."""

    directed: bool | None = _applies_to("edges")
    """Whether an edge goes one way only. By default, true where the two directions differ."""

    edge_values: Annotated[str, one_of("weight", "distance")] | None = _applies_to("edges")
    """A distance d becomes the weight exp(−(d/σ)²), and weights under 0.1 are left out."""

    distance_scale: Annotated[float, Range(1e-30, 1e30)] | None = _applies_to("edges")
    """σ, in the unit of the distances. By default, their standard deviation, and a sensor that this would isolate
    keeps its nearest edge."""

    merge_edges: Annotated[str, one_of("max", "min", "mean", "sum", "first", "last")] | None = _applies_to("edges")
    """How to merge the values of an edge that is listed more than once. By default they must be equal."""

    edge_layout: Annotated[str, one_of("list", "matrix")] | None = _applies_to("edges")
    """The layout of `edges`."""

    edge_columns: _Columns | None = _applies_to("edges")
    """The columns of an edge list: source, target and, if there is one, value."""

    bus_ids: Annotated[str, one_of("index", "name")] | None = _applies_to("grid")
    """What identifies a pandapower bus. By default its index, unless `series` fits only the names."""

    series_header: bool | None = _applies_to("series")
    """Whether the first row of `series` names the columns."""

    nodes_header: bool | None = _applies_to("nodes")
    """Whether the first row of `nodes` names the columns."""

    edges_header: bool | None = _applies_to("edges")
    """Whether the first row of `edges` names the columns."""

    skip_rows: Annotated[int, Range(0, 10_000)] | None = _applies_to("series", "nodes")
    """How many rows stand above the table of readings, empty ones included."""

    separator: _Separator | None = _applies_to("series", "nodes", "edges")
    """What separates the cells of every CSV file."""

    decimal: Annotated[str, one_of("point", "comma")] | None = _applies_to("series", "nodes", "edges")
    """The decimal mark of every CSV file. The other mark may group thousands."""

    encoding: _Encoding | None = _applies_to("series", "nodes", "edges", "grid")
    """The encoding of text that is not Unicode. By default, Windows-1252."""

    def unread(self, files: set[str]) -> list[str]:
        """The names of the options that are given but apply to none of these files."""
        given = [option for option in fields(self) if getattr(self, option.name) is not None]
        return [option.name for option in given if not files.intersection(option.metadata["files"])]
