"""Chooses the source, target and value columns of an edge list, by their names and by the ids of the nodes."""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import NUMBER, TEXT, as_id, normalise_name, words_of
from lipcore.formats.tables.id_columns import MAX_CANDIDATES, OtherFiles, is_named_as_key
from lipcore.formats.tables.table import SAMPLE_ROWS, Table
from lipcore.formats.tables.text_arrays import ABSENT, IdIndex, to_list
from lipcore.formats.tables.values import row_numbers
from lipcore.graph.edges import edge_keys

WEIGHT_NAMES = ("weight", "edgeweight", "weights", "w", "similarity", "strength", "admittance")
DISTANCE_NAMES = (
    *(name + unit for name in ("distance", "dist", "length") for unit in ("", "m", "km", "mi", "miles", "meters")),
    *("cost", "km", "miles", "meters", "metres"),
)

_NODE_WORDS = ("", "id", "node", "nodeid", "sensor", "sensorid", "bus", "station")
_ENDS = [("from", "to"), ("source", "target"), ("src", "dst"), ("source", "destination"), ("origin", "destination")]
_ENDS += [("src", "dest"), ("start", "end"), ("u", "v"), ("i", "j"), ("f", "t"), ("0", "1"), ("1", "2"), ("a", "b")]
_END_NAMES = [
    (form.format(source, word), form.format(target, word))
    for source, target in _ENDS
    for word in _NODE_WORDS
    for form in ("{0}{1}", "{1}{0}")
    if word or source not in "01af"
]
_EDGE_WORDS = ("name", "line", "edge", "branch", "link", "l", "row", "no", "nr", "fid", "objectid")
_KNOWN_ROWS = 2**13

_Pair = tuple[int, int]


def endpoint_columns(table: Table) -> list[int]:
    """Return the source and target columns if the first row names them, and otherwise an empty list."""
    names = {normalise_name(cell): column for column, cell in enumerate(table.first_row)}
    return next(
        ([names[source], names[target]] for source, target in _END_NAMES if source in names and target in names), []
    )


def ids_in_edges(table: Table | None) -> OtherFiles:
    """Return what an edge table, whose layout is not yet known, shows of the node ids."""
    if table is None:
        return OtherFiles()
    named = endpoint_columns(table)
    leading = {*range(min(table.width, 2)), *named}
    ids = {as_id(text) for column in leading for text in to_list(table.column(column)[:_KNOWN_ROWS].unique())}
    ids -= {"", *(table.first_row[column] for column in named)}
    samples = [table.sample(column) for column in named or range(min(table.width, MAX_CANDIDATES))]
    ends = [set(sample[1:] or sample) for sample in samples]
    stems = {name.rstrip("0123456789") for name in table.first_row[1:]}
    if (not named or len(stems) == 1) and abs(len(table) - table.width) <= 1:
        # It may be a matrix, whose ids are in its header, even if they are bus0 and bus1.
        if (table.kinds[0, 1:] != TEXT).any() or table.width < 2:
            return OtherFiles(ids, is_complete=False)
        ends = [set(table.first_row[1:])] * 2 + (ends if table.width <= 3 else [])
    return OtherFiles(ids, ends, is_complete=False)


def columns_of_ids(table: Table, columns: Sequence[int], ids: IdIndex) -> list[int]:
    """Return the columns that hold node ids in most of their first rows."""
    return [column for column in columns[:MAX_CANDIDATES] if ids.share_in(table.column(column)[:SAMPLE_ROWS]) > 0.5]


def guess_columns(table: Table, named: list[int], ids: IdIndex, context: ReadContext) -> list[int]:
    """Return the source, the target and perhaps the value. `named` is the first two as the header gives them."""
    index = row_numbers(table, range(table.width)) if table.width > 2 else []
    # Of three columns, one called id may be the source.
    index = [column for column in index if named or table.width > 3 or normalise_name(table.name(column)) != "id"]
    columns = [column for column in range(table.width) if column not in index]
    if len(columns) < 2:
        raise InputError(
            f"edges has one column, which starts {show(table.name(0) if table.names else table.cell(0, 0))}, but "
            "must have a source and a target in each row. If its columns were not told apart, set separator."
        )
    usual = ends = named or columns[:2]
    if len(columns) > 2 and not any(ids.share_in(table.column(column)[:SAMPLE_ROWS]) for column in named):
        ends = _ends_by_values(table, columns, ids) or usual
    others = [column for column in columns if column not in ends]
    value = _value_column(table, others, ends, context)
    chosen = ", ".join(table.describe_column(column) for column in (*ends, *value))
    if ends != usual:
        context.guess(f"Of edges, only {chosen} are read: the first two hold the nodes' ids.", "set edge_columns")
    elif len(others) > len(value) or (not named and (index or columns_of_ids(table, value, ids))):
        context.warn(f"Of edges, only {chosen} are read. To choose others, set edge_columns.")
    return [*ends, *value]


def _value_column(table: Table, columns: list[int], ends: list[int], context: ReadContext) -> list[int]:
    """Return the column that is named as a weight or a distance, or else the first that measures something."""
    requested = context.options.edge_values
    names = (*DISTANCE_NAMES, *WEIGHT_NAMES) if requested == "distance" else (*WEIGHT_NAMES, *DISTANCE_NAMES)
    if named := table.columns_named(names, columns):
        return named[:1]
    numeric = [column for column in columns if table.kind(column) == NUMBER]
    for column in numeric:
        is_named = is_named_as_key(table, column) or _names_edges(table, column)
        is_first = column < min(ends) and table.is_unique(column)
        is_key = (is_named and is_first) or ((is_named or is_first) and table.could_be_ids(column))
        has_lists = any(";" in cell or "|" in cell for cell in table.sample(column))
        if not is_key and not has_lists:
            return [column]
    return numeric[:1] if requested or context.options.distance_scale else []


def _names_edges(table: Table, column: int) -> bool:
    """Return whether a column is named like `line` or `edge_id`."""
    words = words_of(table.names[column]) if table.names else []
    return bool(words) and words[0] in _EDGE_WORDS and (len(words) == 1 or is_named_as_key(table, column))


def _ends_by_values(table: Table, columns: list[int], ids: IdIndex) -> list[int]:
    """Return the two columns that hold node ids, or none. Two readings that fit equally are refused."""
    values = table.columns_named((*WEIGHT_NAMES, *DISTANCE_NAMES), columns)
    candidates = columns_of_ids(table, [column for column in columns if column not in values], ids)
    twins = [ends for pair in combinations(candidates, 2) for ends in (pair, pair[::-1]) if _are_twins(table, ends)]
    pairs = [pair for pair in pairwise(candidates) if pair[1] == pair[0] + 1 or (table.names and table.width > 3)]
    if not table.names:
        # Numbers come after the ends, so only the edges' own numbers can stand before them.
        pairs = [pair for pair in pairs if all(table.is_unique(c) for c in candidates if c < pair[0])]
    if pairs and not _names_edges(table, pairs[0][0]):
        # After two columns of ids, numbers that are all among the lowest ids are counts, such as those of lanes.
        counts = set(map(str, range(1, max(min(len(ids), SAMPLE_ROWS) // 3, 1) + 1)))
        pairs = pairs[:1] + [pair for pair in pairs[1:] if not counts.issuperset(table.sample(pair[1]))]
    pairs = [*twins, *(pair for pair in pairs if pair not in twins and pair[::-1] not in twins)]
    if len(pairs) < 2:
        return list(pairs[0]) if pairs else []

    found = {column: ids.find(table.column(column)) for column in set(sum(pairs, ()))}
    keys = {
        pair: np.unique(edge_keys(np.stack([found[column] for column in pair]), len(ids) + 1, directed=False))
        for pair in pairs
    }
    reached = {pair: len(np.setdiff1d([found[column] for column in pair], ABSENT)) for pair in pairs}

    named_as_lines = {column for column in found if _names_edges(table, column) and table.is_unique(column)}

    def evidence(pair: _Pair) -> tuple[bool, ...]:
        source, target = (set(words_of(table.names[column])) - {"id"} if table.names else set() for column in pair)
        return (
            2 * reached[pair] >= max(reached.values()),
            pair in twins,
            bool(source & target),
            bool(named_as_lines) and named_as_lines.isdisjoint(pair) and (found[pair[0]] != found[pair[1]]).all(),
            all((found[column] != ABSENT).all() for column in pair),
            reached[pair] == len(ids),
        )

    def tidiness(pair: _Pair) -> tuple[int, int]:
        """The nodes with an edge, and the edges that are neither loops nor repeats."""
        source, target = (found[column] for column in pair)
        return reached[pair], len(np.unique((source * (len(ids) + 1) + target)[source != target]))

    strongest = max(map(evidence, pairs))
    best, *rivals = [pair for pair in pairs if evidence(pair) == strongest]
    for rival in rivals:
        if tidiness(rival) >= tidiness(best) and not np.array_equal(keys[rival], keys[best]):
            one, other = (",".join(table.spelling(pair)) for pair in (best, rival))
            raise InputError(
                f"In edges, the source and the target may be the columns {show(one)} or {show(other)}: both hold the "
                "nodes' ids. Set edge_columns to the source, the target and any column of values."
            )
    return list(best)


def _are_twins(table: Table, pair: _Pair) -> bool:
    """Return whether two names differ only as those of a source and a target do, like `v_id_1` and `v_id_2`."""
    source, target = (words_of(table.names[column]) if table.names else [] for column in pair)
    differences = [words for words in zip(source, target, strict=False) if words[0] != words[1]]
    return len(source) == len(target) > 1 and len(differences) == 1 and differences[0] in _ENDS
