"""A table of text cells that remembers their row numbers, so that an error can name the cell."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lipcore.errors import InputError, show, unknown_name
from lipcore.formats.tables.cells import BLANK, NUMBER, TEXT, TIME, as_id, cell_kind, is_integer, normalise_name
from lipcore.graph.arrays import Array, Ints, first, normalised

_MAX_NAMES_SHOWN = 30
_NAME_FORMS: tuple[Callable[[str], str], ...] = (str, str.casefold, as_id)


def intern_strings(texts: Iterable[str]) -> tuple[list[str], Array]:
    """Trim and NFC-normalise strings. Return the distinct results, starting with "", and each input's index there."""
    code_of = {"": 0}
    codes = [code_of.setdefault(normalised("NFC", text.strip()), len(code_of)) for text in texts]
    return list(code_of), np.array(codes, np.int32)


@dataclass(frozen=True, eq=False)
class Table:
    """A dictionary-encoded table: each distinct string is stored and classified once."""

    file: str
    """The file's role, such as `series`, by which messages name it."""
    texts: list[str]
    text_kinds: Array
    """`BLANK`, `NUMBER`, `TIME` or `TEXT`, for each entry of `texts`."""
    codes: Array
    """[rows, columns]: indexes into `texts`, with 0 for an empty cell."""
    rows: Ints
    """The number of each row in the file."""
    separator: str | None
    """None for Parquet, whose column names are the first row here."""
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, file: str, texts: list[str], codes: Array, rows: Ints, separator: str | None) -> Self:
        return cls(file, texts, np.array([cell_kind(text) for text in texts], np.int8), codes, rows, separator)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def width(self) -> int:
        return int(self.codes.shape[1])

    @property
    def first_row(self) -> list[str]:
        return [self.texts[code] for code in self.codes[0]]

    def cell(self, row: int, column: int) -> str:
        return self.texts[int(self.codes[row, column])]

    def with_header_row(self) -> Self:
        """Return the table with its first row as the column names."""
        return replace(self, names=tuple(self.first_row), codes=self.codes[1:], rows=self.rows[1:])

    def has_text_above_values(self) -> bool:
        """Whether some column has text in its first row, and only numbers or times below."""
        kinds = self.text_kinds[self.codes[:1000]]
        values = np.isin(kinds[1:], (NUMBER, TIME)).any(axis=0) & (kinds[1:] != TEXT).all(axis=0)
        return bool((values & (kinds[0] == TEXT)).any())

    def kind(self, column: int) -> int:
        """Return the most common kind among a column's non-blank cells."""
        counts = np.bincount(self.text_kinds[self.codes[:, column]], minlength=1)
        counts[BLANK] = 0
        return int(counts.argmax())

    def could_be_ids(self, column: int) -> bool:
        """Whether a column holds only text and integers."""
        codes = np.unique(self.codes[:, column])
        return all(self.text_kinds[code] == TEXT or is_integer(self.texts[code]) for code in codes)

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def describe_column(self, column: int) -> str:
        """Return a column's name or number, as a message gives it."""
        return f"column {show(self.names[column]) if self.names and self.names[column] else column + 1}"

    def cell_error(self, row: int, column: int, complaint: str) -> InputError:
        """Return the error for one cell. `complaint` continues the sentence after the cell's value."""
        value = show(text) if (text := self.cell(row, column)) else "empty"
        return InputError(f"{self.file}, row {self.rows[row]}, {self.describe_column(column)} is {value}, {complaint}")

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

    def columns_named(self, names: Sequence[str], among: Collection[int]) -> list[int]:
        """Return the columns of `among` whose normalised name is in `names`, in the order of `names`."""
        rank = {name: position for position, name in enumerate(names)}
        ranked = [(rank.get(normalise_name(self.names[column])), column) for column in among] if self.names else []
        return [column for _, column in sorted(pair for pair in ranked if pair[0] is not None)]

    def distinct(self, column: int) -> tuple[list[str], Ints]:
        """Return a column's distinct strings in order of appearance, and each row's index among them."""
        used, firsts, inverse = np.unique(self.codes[:, column], return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return [self.texts[code] for code in used[order]], np.argsort(order)[inverse]

    def ids(self, column: int) -> tuple[list[str], Ints]:
        """Do what `distinct` does for a column of node ids, which are normalised and may not be empty."""
        if (empty := self.codes[:, column] == 0).any():
            raise self.cell_error(
                first(empty)[0], column, "but must be an id. Fill it in, or remove a row of units or totals."
            )
        texts, inverse = self.distinct(column)
        code_of: dict[str, int] = {}
        merged = np.array([code_of.setdefault(as_id(text), len(code_of)) for text in texts], np.int64)
        return list(code_of), merged[inverse]
