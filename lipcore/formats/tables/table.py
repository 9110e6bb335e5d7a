"""A table of text cells that remembers their row numbers, so that an error can name the cell."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from lipcore.errors import InputError, show, unknown_name
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import BLANK, NUMBER, TEXT, TIME, as_id, cell_kind, is_integer, normalise_name
from lipcore.formats.tables.text_arrays import Texts, shapes_of, to_list, to_texts, trimmed
from lipcore.graph.arrays import Array, Bools, Ints, first, normalised

SAMPLE_ROWS = 1000
"""The rows that are enough for a guess."""

_MAX_NAMES_SHOWN = 30
_NAME_FORMS: tuple[Callable[[str], str], ...] = (str, str.casefold, as_id)
_INTEGER_SHAPE = re.compile("-?9{1,20}")
_FLOAT_SHAPE = re.compile("-?9+[.,eE]")


@dataclass(frozen=True)
class Origin:
    """What a table was read from."""

    file: str
    """The file's role, such as `series`, by which messages name it."""
    context: ReadContext
    separator: str | None = None
    """What separates the cells of a text file."""
    has_header: bool | None = None
    """Whether the first row names the columns, where the format says so, as Parquet does."""
    typed: bool = False
    """Whether the file stores numbers as numbers, which then have a decimal point here."""
    parts: tuple[tuple[int, str], ...] = ()
    """For a table that is joined from several files: the first row and the name of each."""


@dataclass(frozen=True, eq=False)
class Table:
    """The cells stay in pyarrow. Python looks only at their few shapes, in which every digit is written as 9."""

    origin: Origin
    cells: Texts
    """Every cell, column after column, trimmed and in NFC. It includes the header."""
    shapes: list[str]
    codes: Array
    """[rows, columns]: the index of each cell's shape."""
    kinds: Array
    """[rows, columns]: `BLANK`, `NUMBER`, `TIME` or `TEXT`."""
    rows: Ints
    """The number of each row in its file."""
    names: tuple[str, ...] | None = None
    _distinct: dict[int, tuple[list[str], Ints]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, origin: Origin, cells: Texts, rows: Ints) -> Self:
        """`cells` holds one column after another, each with an entry for all `rows`."""
        encoded = shapes_of(cells).dictionary_encode()
        origin.context.check_table(origin.file, cells=len(cells), texts=len(encoded.dictionary))
        shapes = to_list(encoded.dictionary)
        if any(shape != shape.strip() for shape in shapes):
            return cls.of(origin, trimmed(cells), rows)
        if any(shape != normalised("NFC", shape) for shape in shapes):
            encoded = cells.dictionary_encode()
            origin.context.check_table(origin.file, cells=len(cells), texts=len(encoded.dictionary))
            composed = to_texts([normalised("NFC", text) for text in to_list(encoded.dictionary)])
            return cls.of(origin, composed.take(encoded.indices), rows)
        kinds = pa.array(map(cell_kind, shapes), pa.int8()).take(encoded.indices)
        codes = encoded.indices.to_numpy().reshape(-1, len(rows)).T
        return cls(origin, cells, shapes, codes, kinds.to_numpy().reshape(-1, len(rows)).T, rows)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def file(self) -> str:
        return self.origin.file

    @property
    def width(self) -> int:
        return int(self.codes.shape[1])

    def _start(self, column: int | Ints) -> int | Ints:
        """Return the index in `cells` of a column's first row."""
        return (column + 1) * (len(self.cells) // self.width) - len(self)

    def column(self, column: int) -> Texts:
        return self.cells.slice(int(self._start(column)), len(self))

    def take(self, rows: Ints, columns: Sequence[int] | Ints) -> Texts:
        """Return the cells at these rows and columns, column after column."""
        return self.cells.take(np.add.outer(self._start(np.asarray(columns, np.int64)), rows).ravel())

    def cell(self, row: int, column: int) -> str:
        return str(self.cells[int(self._start(column) + row)].as_py())

    @cached_property
    def first_row(self) -> list[str]:
        return to_list(self.take(np.zeros(1, np.int64), range(self.width)))

    def sample(self, column: int) -> list[str]:
        """Return a column's first cells, normalised as ids."""
        return list(map(as_id, to_list(self.column(column)[:SAMPLE_ROWS])))

    @cached_property
    def filled(self) -> Bools:
        """[rows, columns]: whether a cell holds anything."""
        return np.asarray(self.codes != (self.shapes.index("") if "" in self.shapes else -1))

    def stated_header(self, option: bool | None) -> bool | None:
        """Return whether the first row is a header, by the format or else by the option. None if neither says."""
        return option if self.origin.has_header is None else self.origin.has_header

    def with_header_row(self) -> Self:
        """Return the table with its first row as the column names."""
        names = tuple(self.first_row)
        return replace(self, names=names, codes=self.codes[1:], kinds=self.kinds[1:], rows=self.rows[1:])

    def has_text_above_values(self) -> bool:
        """Whether some column has text in its first row, and only numbers or times below."""
        kinds = self.kinds[:SAMPLE_ROWS]
        values = np.isin(kinds[1:], (NUMBER, TIME)).any(axis=0) & (kinds[1:] != TEXT).all(axis=0)
        return bool((values & (kinds[0] == TEXT)).any())

    def kind(self, column: int) -> int:
        """Return the most common kind among a column's non-blank cells."""
        counts = [0 if kind == BLANK else np.count_nonzero(self.kinds[:, column] == kind) for kind in range(4)]
        return counts.index(max(counts))

    def could_be_ids(self, column: int) -> bool:
        """Whether a column holds only text and integers."""
        if not all(cell_kind(text) == TEXT or is_integer(text) for text in to_list(self.column(column)[:10])):
            return False
        codes = self.codes[:, column]
        numeric = self.kinds[:, column] != TEXT
        odd = [code for code in pd.unique(codes[numeric]) if not _INTEGER_SHAPE.fullmatch(self.shapes[code])]
        return not odd or all(map(is_integer, to_list(self.column(column).filter(np.isin(codes, odd)).unique())))

    def is_unique(self, column: int) -> bool:
        """Whether no two rows have the same cell in a column."""
        start = self.column(column)[:SAMPLE_ROWS]
        return len(start.unique()) == len(start) and len(self.distinct(column)[0]) == len(self)

    def count_distinct(self, columns: Sequence[int]) -> int:
        """Return the number of different rows in these columns."""
        if len(columns) == 1:
            return len(self.distinct(columns[0])[0])
        keys = self.distinct(columns[0])[1]
        for position, column in enumerate(columns[1:]):
            texts, inverse = self.distinct(column)
            keys = (pd.factorize(keys)[0] if position else keys) * len(texts) + inverse
        return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def describe_column(self, column: int) -> str:
        """Return a column's name or number, as a message gives it."""
        return f"column {show(self.names[column]) if self.names and self.names[column] else column + 1}"

    def describe_row(self, row: int) -> str:
        parts = [name for start, name in self.origin.parts if start <= row]
        return f"row {self.rows[row]}" + (f" of {parts[-1]}" if parts else "")

    def cell_error(self, row: int, column: int, complaint: str) -> InputError:
        """Return the error for one cell. `complaint` continues the sentence after the cell's value."""
        value = show(text) if (text := self.cell(row, column)) else "empty"
        place = f"{self.file}, {self.describe_row(row)}, {self.describe_column(column)}"
        return InputError(f"{place} is {value}, {complaint}")

    @cached_property
    def _columns_by_name(self) -> list[dict[str, int]]:
        """For each of `_NAME_FORMS`, a map from a column name in that form to the first such column."""
        return [{form(self.name(column)): column for column in reversed(range(self.width))} for form in _NAME_FORMS]

    def find(self, option: str, name: str) -> int:
        """Return the column that an option names: exactly, in another case, or by its number from 1."""
        name = normalised("NFC", name)
        for form, columns in zip(_NAME_FORMS, self._columns_by_name, strict=True):
            if form(name) in columns:
                return columns[form(name)]
        if name.isdecimal() and len(name) < 10 and 1 <= int(name) <= self.width:
            return int(name) - 1
        error = unknown_name(
            "column", name, [self.name(column)[:80] for column in range(self.width)[:_MAX_NAMES_SHOWN]]
        )
        raise InputError(f"{option} must name a column of {self.file}. {error}")

    def spelling(self, columns: Sequence[int]) -> tuple[str, ...]:
        """Return columns as an option would name them."""
        return tuple((self.names and self.names[column][:200]) or str(column + 1) for column in columns)

    def recall(self, spelling: str | Sequence[str] | None) -> list[int]:
        """Return those of the columns that an earlier file had which this one has too."""
        own = self.spelling(range(self.width)) if spelling else ()
        column_of = {name.casefold(): column for column, name in reversed(list(enumerate(own)))}
        names = [spelling] if isinstance(spelling, str) else spelling or ()
        return [column_of[name.casefold()] for name in names if name.casefold() in column_of]

    def columns_named(self, names: Sequence[str], among: Collection[int]) -> list[int]:
        """Return the columns of `among` whose normalised name is in `names`, in the order of `names`."""
        rank = {name: position for position, name in enumerate(names)}
        ranked = [(rank.get(normalise_name(self.names[column])), column) for column in among] if self.names else []
        return [column for _, column in sorted(pair for pair in ranked if pair[0] is not None)]

    def distinct(self, column: int) -> tuple[list[str], Ints]:
        """Return a column's distinct strings in order of appearance, and each row's index among them."""
        if column not in self._distinct:
            encoded = self.column(column).dictionary_encode()
            count = len(encoded.dictionary) + sum(len(texts) for texts, _ in self._distinct.values())
            self.origin.context.check_table(self.file, cells=len(self.cells), texts=count)
            self._distinct[column] = to_list(encoded.dictionary), encoded.indices.to_numpy().astype(np.int64)
        return self._distinct[column]

    def check_ids(self, column: int) -> None:
        if not (filled := self.filled[:, column]).all():
            raise self.cell_error(
                first(~filled)[0], column, "but must be an id. Fill it in, or remove a row of units or totals."
            )

    def ids(self, column: int) -> tuple[list[str], Ints]:
        """Do what `distinct` does for a column of node ids, which are normalised and may not be empty."""
        self.check_ids(column)
        texts, inverse = self.distinct(column)
        codes = pd.unique(self.codes[:, column])
        if not any(_FLOAT_SHAPE.match(self.shapes[code]) for code in codes):
            return texts, inverse
        code_of: dict[str, int] = {}
        merged = np.array([code_of.setdefault(as_id(text), len(code_of)) for text in texts], np.int64)
        return list(code_of), merged[inverse]
