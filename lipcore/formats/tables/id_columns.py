"""Chooses a table's column of node ids by the ids that the other files use."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.tables.cells import NUMBER, is_integer, normalise_name, words_of
from lipcore.formats.tables.table import Table

_NODE_WORDS = ("sensor", "node", "bus", "station", "detector", "meter", "site", "device", "vertex", "location")
ID_NAMES = (
    *(word + ending for ending in ("id", "", "i", "no", "number") for word in _NODE_WORDS),
    "id",
    *(f"{word}name" for word in _NODE_WORDS),
)
MAX_CANDIDATES = 30
"""Ids, keys and times are looked for in this many columns, from the left."""

_KEY_WORDS = (
    *("id", "fid", "uid", "osmid", "objectid", "name", "key", "code"),
    *("no", "nr", "index", "idx", "row", "record", "counter"),
)
_MIN_COUNTED_ROWS = 3


@dataclass(frozen=True)
class OtherFiles:
    """What the other files, or a model's graph, show of the node ids."""

    ids: Collection[str] = ()
    ends: Sequence[set[str]] = ()
    """A sample of each column of an edge list that may be its source or its target."""
    is_complete: bool = True
    """Whether `ids` is a list of all the nodes. From an edge table it is not, and may hold other values."""

    def __bool__(self) -> bool:
        """Whether they show enough to choose a column by."""
        return len(self.ends) > 1 or (bool(self.ids) and self.is_complete)

    def fit(self, ids: Collection[str]) -> float:
        """Return the share of the edges' ends that these ids include, or else the share of them that is known."""
        if len(self.ends) > 1:
            return sorted(len(end.intersection(ids)) / len(end) for end in self.ends)[-2]
        return sum(name in self.ids for name in ids) / len(ids)


def is_named_as_key(table: Table, column: int) -> bool:
    """Return whether a column's name says that it identifies something, as `dyna_id` and `Line No` do."""
    words = words_of(table.names[column]) if table.names else []
    return bool(words) and (words[-1] in _KEY_WORDS or words[1:] == ["number"])


def counts_rows(table: Table, column: int, times: list[int]) -> bool:
    """Return whether a column only numbers the rows of a series.

    It is then an id that never repeats, or else a key or the first column that rises by one from row to row.
    """
    is_key = column < MAX_CANDIDATES and is_named_as_key(table, column)
    if not (is_key or column == 0) or table.kind(column) != NUMBER or not table.could_be_ids(column):
        return False
    # The count may start again in each of several files.
    length = table.origin.parts[1][0] if table.origin.parts else 0
    if not any(len(table.column(time)[:length].unique()) > 1 for time in times):
        length = len(table)
    sample = table.sample(column)[:length]
    if is_key and words_of(table.name(column))[-1].endswith("id"):
        return len(set(sample)) == len(sample) and len(table.column(column)[:length].unique()) == length
    if len(sample) < _MIN_COUNTED_ROWS or not is_integer(sample[0]):
        return False
    return sample == [str(int(sample[0]) + row) for row in range(len(sample))]


def match_id_column(
    table: Table, guess: int | None, columns: Sequence[int], could_be_ids: Callable[[int], bool], others: OtherFiles
) -> int | None:
    """Return the column whose values the other files use. `guess` comes from this table alone, with None for no ids.

    A name such as `sensor_id` decides between columns that fit. Two different ones that fit equally are refused.
    """
    if not others:
        return guess
    columns = [column for column in columns[:MAX_CANDIDATES] if column != guess and table.filled[:, column].all()]
    if not any(map(table.could_be_ids, columns)):
        return guess
    ids = {} if guess is None else {guess: table.ids(guess)[0]}
    own_fit = others.fit(list(map(str, range(len(table) + 1))) if guess is None else ids[guess])
    if own_fit == 1:
        columns = [
            column for column in columns if guess is not None and _name_rank(table, column) <= _name_rank(table, guess)
        ]
    elif own_fit and guess is not None and _name_rank(table, guess) == 0:
        # An error about the ids that do not match is of more use than another column.
        return guess
    ids |= {column: table.ids(column)[0] for column in filter(could_be_ids, columns)}
    fits = {column: own_fit if column == guess else others.fit(names) for column, names in ids.items()}
    fitting = [column for column, fit in fits.items() if fit == 1 or (fit > 0.5 and not own_fit)]
    ranks = {column: (-fits[column], _name_rank(table, column), len(ids[column])) for column in fitting}
    if not ranks:
        return guess
    best, *rivals = [column for column, rank in ranks.items() if rank == min(ranks.values())]
    for rival in rivals:
        if ids[rival] != ids[best] or not np.array_equal(table.ids(rival)[1], table.ids(best)[1]):
            raise InputError(
                f"In {table.file}, the ids may be in {table.describe_column(best)} or in "
                f"{table.describe_column(rival)}: both fit the other files. Set id_column."
            )
    return guess if guess in rivals else best


def _name_rank(table: Table, column: int) -> int:
    """Return 0 for a name such as `sensor_id`, 1 for `id`, 2 for `name` or another key, and more for the rest."""
    name = normalise_name(table.name(column))
    if name in ID_NAMES:
        return int(name == "id")
    if name in ("index", "row"):
        return 4
    return 2 if is_named_as_key(table, column) else 3
