"""A table of text cells that knows where each came from."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lipcore.errors import InputError, show, unknown_name
from lipcore.formats.tables.cells import BLANK, NUMBER, TEXT, TIME, as_id, is_whole, kind_of, plain_name
from lipcore.graph.arrays import Array, Ints, first, normalised

_MOST_NAMES_SHOWN = 30
_SPELLS: tuple[Callable[[str], str], ...] = (str, str.casefold, as_id)


def tidy(texts: Iterable[str]) -> tuple[list[str], Array]:
    """The different texts once trimmed, from the empty one, and the position among them of each that was given."""
    found = {"": 0}
    codes = [found.setdefault(normalised("NFC", text.strip()), len(found)) for text in texts]
    return list(found), np.array(codes, np.int32)


@dataclass(frozen=True, eq=False)
class Table:
    """Each different text is kept, and parsed, only once."""

    file: str
    texts: list[str]
    text_kinds: Array
    codes: Array
    """[rows, columns]: positions in `texts`, with 0 for an empty cell."""
    rows: Ints
    """The number of each row in the file."""
    separator: str | None
    """None for Parquet, whose first row here is the names of its columns."""
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, file: str, texts: list[str], codes: Array, rows: Ints, separator: str | None) -> Self:
        return cls(file, texts, np.array([kind_of(text) for text in texts], np.int8), codes, rows, separator)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def width(self) -> int:
        return int(self.codes.shape[1])

    @property
    def top(self) -> list[str]:
        return [self.texts[code] for code in self.codes[0]]

    def cell(self, row: int, column: int) -> str:
        return self.texts[int(self.codes[row, column])]

    def headed(self) -> Self:
        """The table with its first row as the names of its columns."""
        return replace(self, names=tuple(self.top), codes=self.codes[1:], rows=self.rows[1:])

    def has_words_over_values(self) -> bool:
        """Whether some column has text in its first row, and only numbers or times below."""
        kinds = self.text_kinds[self.codes[:1000]]
        values = np.isin(kinds[1:], (NUMBER, TIME)).any(axis=0) & (kinds[1:] != TEXT).all(axis=0)
        return bool((values & (kinds[0] == TEXT)).any())

    def kind(self, column: int) -> int:
        """The commonest kind of cell, of those that are not blank."""
        counts = np.bincount(self.text_kinds[self.codes[:, column]], minlength=1)
        counts[BLANK] = 0
        return int(counts.argmax())

    def could_be_ids(self, column: int) -> bool:
        """Whether a column has only words and whole numbers."""
        codes = np.unique(self.codes[:, column])
        return all(self.text_kinds[code] == TEXT or is_whole(self.texts[code]) for code in codes)

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def label(self, column: int) -> str:
        """A column in a message."""
        return f"column {show(self.names[column]) if self.names and self.names[column] else column + 1}"

    def fault(self, row: int, column: int, complaint: str) -> InputError:
        """The error for one cell. `complaint` follows its value."""
        value = show(text) if (text := self.cell(row, column)) else "empty"
        return InputError(f"{self.file}, row {self.rows[row]}, {self.label(column)} is {value}, {complaint}")

    @cached_property
    def _spellings(self) -> list[dict[str, int]]:
        """For each of `_SPELLS`, the first column of each name."""
        return [{spell(self.name(at)): at for at in reversed(range(self.width))} for spell in _SPELLS]

    def find(self, option: str, name: str) -> int:
        """The column that an option names: as it is spelt, in another case, or by its number from 1."""
        name = normalised("NFC", name)
        for spell, columns in zip(_SPELLS, self._spellings, strict=True):
            if spell(name) in columns:
                return columns[spell(name)]
        if name.isdecimal() and len(name) < 10 and 1 <= int(name) <= self.width:
            return int(name) - 1
        error = unknown_name("column", name, [self.name(at)[:80] for at in range(self.width)[:_MOST_NAMES_SHOWN]])
        raise InputError(f"{option} must name a column of {self.file}. {error}")

    def called(self, names: Sequence[str], among: Collection[int]) -> list[int]:
        """The columns that have one of these plain names, in the order of the names."""
        rank = {name: position for position, name in enumerate(names)}
        ranked = [(rank.get(plain_name(self.names[column])), column) for column in among] if self.names else []
        return [column for _, column in sorted(pair for pair in ranked if pair[0] is not None)]

    def distinct(self, column: int) -> tuple[list[str], Ints]:
        """A column's different texts in the order that they appear, and the position among them of each row."""
        used, firsts, inverse = np.unique(self.codes[:, column], return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return [self.texts[code] for code in used[order]], np.argsort(order)[inverse]

    def ids(self, column: int) -> tuple[list[str], Ints]:
        """As `distinct`, for a column in which every row must have an id."""
        if (empty := self.codes[:, column] == 0).any():
            raise self.fault(
                first(empty)[0], column, "but must be an id. Fill it in, or remove a row of units or totals."
            )
        texts, inverse = self.distinct(column)
        found: dict[str, int] = {}
        merged = np.array([found.setdefault(as_id(text), len(found)) for text in texts], np.int64)
        return list(found), merged[inverse]
