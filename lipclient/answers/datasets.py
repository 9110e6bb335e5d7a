"""The answers about data sets."""

from typing import Any, Literal

from lipclient.answers.base import Answer, Label


class ColumnRange(Answer):
    """A feature or a target, in raw units. `min` and `max` are null if every value is missing."""

    name: str | None
    min: float | None
    max: float | None
    missing: int


class TimeSpan(Answer):
    start: str
    end: str
    step_seconds: float | None
    """The commonest step, or null for one snapshot."""


class GraphSummary(Answer):
    nodes: int
    edges: int
    """An undirected edge counts once."""
    features: int
    snapshots: int
    graphs: int
    directed: bool
    classes: list[Label] | None
    targets: int | None
    feature_names: list[str] | None
    target_names: list[str] | None = None
    feature_ranges: list[ColumnRange] | None = None
    target_ranges: list[ColumnRange] | None = None
    missing_readings: int | None = None
    unlabelled: int | None = None
    """How many rows of `y` have no label, or null without `y`."""
    time: TimeSpan | None = None
    isolated_nodes: int | None = None
    """How many nodes have no edge to or from another."""
    isolated_node_ids: list[int | str] | None = None
    """The first 100 of them: ids, or positions where there are no ids."""


class _WithId(Answer):
    """As the last base class, it makes `id` the first field, which shell scripts rely on."""

    id: str
    """From a hash of the content: the same graph always has the same id."""


class Dataset(GraphSummary, _WithId):
    """In a list, the fields that have a default are null for a data set that was stored without them."""

    name: str | None = None
    """It stands for the data set wherever the id does."""
    created: str
    coordinates: bool = False
    """Whether this or another upload of it said where the nodes are."""
    case_sha256: str | None = None
    """For a grid file: the hash of its power-flow case, which each physical proof names."""
    warnings: list[str]
    """With every guess that was made about the files."""


class DatasetDetail(Dataset):
    node_ids: list[str] | None


class ReadingNote(Answer):
    text: str
    options: list[str]
    """The reader options that correct it."""


class FirstRows(Answer):
    """Up to 6 rows, with up to 8 nodes, features and targets. Null is a missing value."""

    columns: list[str]
    rows: list[list[float | str | None]]
    targets: list[int]
    """The positions of the columns that are to be predicted."""


class Preview(Answer):
    """How some files would be read. With a `problem`, it has only the `notes` up to there."""

    problem: ReadingNote | None = None
    notes: list[ReadingNote]
    """Every guess and every warning."""
    summary: GraphSummary | None = None
    readings: FirstRows | None = None
    edges: FirstRows | None = None


class Drawing(Answer):
    """Each list has one entry per node drawn."""

    source: Literal["coordinates", "layout"]
    nodes: list[int]
    """The positions of the nodes drawn: all, unless there are over 50,000, or over 5,000 in a collection of graphs."""
    node_ids: list[str] | None
    graph_index: list[int] | None
    pos: list[list[float]]
    """East and north, from 0 to 1 and on one scale."""
    unplaced: int
    """How many nodes lack coordinates. They stand in a row below the others."""
    edge_index: list[list[int]]
    """`[2, E]`, as places in `nodes`. It has up to 40,000 edges, and no self-loops."""
    edges_left_out: int


class Readings(Answer):
    """Of one node. Each list has one entry per snapshot, oldest first."""

    snapshots: list[int]
    timestamps: list[str] | None
    x: list[list[float | None]]
    """In raw units, with null for a missing reading."""
    y: list[Any] | None
    """The class or the numbers of the node, or of its graph."""
