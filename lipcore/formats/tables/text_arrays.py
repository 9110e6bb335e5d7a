"""Operations on pyarrow arrays of text, in which a table keeps its cells."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lipcore.formats.tables.cells import as_id
from lipcore.graph.arrays import Array, Ints

Texts = Any
"""A pyarrow array of the type `TEXT_TYPE`, without nulls."""

TEXT_TYPE = pa.large_string()
ABSENT = -1

_BLOCK = 2**17
_WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
_POWERS_OF_TEN = 10 ** np.arange(19)


def to_texts(values: Any) -> Texts:
    """Convert a list or an array. A number gets the shortest spelling that gives it back, and null becomes ""."""
    array = values if isinstance(values, pa.Array) else pa.array(values)
    return array.cast(TEXT_TYPE).fill_null("")


def to_list(texts: Texts) -> list[str]:
    listed: list[str] = texts.to_numpy(zero_copy_only=False).tolist()
    return listed


def layout_of(texts: Texts) -> tuple[Ints, Array]:
    """Return the offset at which each text starts, followed by the end, and the bytes that the offsets count."""
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return starts, np.frombuffer(content, np.uint8, starts[-1])


def _blocks(count: int) -> Iterator[slice]:
    """Yield slices that are short enough for numpy's temporary arrays to stay in the processor's cache."""
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def count_byte(content: bytes, character: str) -> int:
    """Do what `bytes.count` does, ten times as fast."""
    array = np.frombuffer(content, np.uint8)
    return sum(int(np.count_nonzero(array[block] == ord(character))) for block in _blocks(len(array)))


def shapes_of(texts: Texts) -> Texts:
    """Write every digit as 9. A million numbers, times or ids have only a few shapes, such as 99.9 and s999."""
    starts, content = layout_of(texts)
    shapes = np.empty_like(content)
    for block in _blocks(len(content)):
        from_zero_on = (content[block] >= ord("0")).view(np.uint8)
        np.maximum(content[block], from_zero_on * np.uint8(ord("9")), out=shapes[block])
    return pa.Array.from_buffers(TEXT_TYPE, len(texts), [None, pa.py_buffer(starts), pa.py_buffer(shapes)])


def trimmed(texts: Texts) -> Texts:
    """Apply `str.strip` to each text."""
    return pc.utf8_trim(texts, _WHITE_SPACE)


class IdIndex:
    """Finds the position of many cells in a list of distinct node ids."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = pa.array(ids, TEXT_TYPE)

    def __len__(self) -> int:
        return len(self._ids)

    def share_in(self, cells: Texts) -> float:
        """Return the share of the cells that hold one of the ids."""
        return np.count_nonzero(self.find(cells) != ABSENT) / max(len(cells), 1)

    def find(self, cells: Texts, out: Ints | None = None) -> Ints:
        """Return the position of each cell's id, or `ABSENT`. Cells are normalised as by `as_id`."""
        found = np.empty(len(cells), np.int64) if out is None else out
        if self._by_digits is None:
            found[:] = pc.index_in(cells, self._ids).fill_null(ABSENT)
        else:
            for block in _blocks(len(cells)):
                found[block] = self._by_digits.take(_digit_keys(cells[block]), mode="clip")
        if len(cells) and found.min() == ABSENT:
            absent = found == ABSENT
            others = cells.filter(absent).dictionary_encode()
            texts = to_list(others.dictionary)
            if (normalised := list(map(as_id, texts))) != texts:
                found[absent] = self.find(to_texts(normalised))[others.indices.to_numpy()]
        return found

    @cached_property
    def _by_digits(self) -> Array | None:
        """The positions by `_digit_keys`, if the ids count the nodes. It is ten times as fast as hashing text."""
        keys = _digit_keys(self._ids)
        if not keys.all() or keys.max() > 32 * len(keys):
            return None
        positions = np.full(keys.max() + 2, ABSENT, np.int32)
        positions[keys] = np.arange(len(keys))
        return positions


def _digit_keys(texts: Texts) -> Ints:
    """Return each text as a number with a 1 before it, so that 007 is not 7, or 0 unless it is up to 18 digits."""
    starts, content = layout_of(texts)
    lengths = np.diff(starts)
    fits = (lengths > 0) & (lengths < len(_POWERS_OF_TEN))
    if fits.all() and (content[starts[0] :] - np.uint8(ord("0"))).max() < 10:
        return np.asarray(_POWERS_OF_TEN.take(lengths) + texts.cast("int64").to_numpy())
    fits &= pc.ascii_is_decimal(texts).to_numpy(zero_copy_only=False)
    keys = np.zeros(len(texts), np.int64)
    if fits.any():
        keys[fits] = _digit_keys(texts.filter(fits))
    return keys
