"""Tensors on the wire: values in JSON, or little-endian bytes in row-major order after the JSON."""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, as_array, as_text, first, flags, numbers, place, wholes

DATATYPES = {
    "BOOL": np.dtype("u1"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BF16": np.dtype("<u2"),
    "BYTES": np.dtype("<u4"),
}
"""How one entry is laid out. For BYTES it is the length that comes before each text."""

_LENGTH = struct.Struct("<I")

_SMALLEST_ENTRY = 4
"""Bytes charged for one entry, as in an npz: narrower types grow when they are checked."""

_LARGEST_EMPTY = 2**12
"""The most that the other axes of an empty tensor may span, since no data has to back them."""


@dataclass(frozen=True)
class Sent:
    """An input whose values have not been read yet. Its shape is not trusted until they are counted."""

    name: str
    datatype: str
    shape: tuple[int, ...]
    data: Any
    """A memoryview of its bytes, or the value of `data` in the JSON."""

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def unpacked_bytes(self) -> int:
        return self.count * max(DATATYPES[self.datatype].itemsize, _SMALLEST_ENTRY)

    def array(self) -> Array:
        if not self.count and math.prod(filter(None, self.shape)) > _LARGEST_EMPTY:
            raise InputError(f"{self.name} has the shape {list(self.shape)}, with no entries. Leave it out.")
        values = self._from_bytes() if isinstance(self.data, memoryview) else self._from_json()
        return values.reshape(self.shape)

    def _from_json(self) -> Array:
        """Floats stay as they are written, whatever their width: rounding could shrink a tolerance."""
        values = as_array(self.name, self.data)
        if values.shape not in (self.shape, (self.count,)):
            raise InputError(
                f"{self.name} has the shape {list(self.shape)}, but its data has {list(values.shape)}. "
                f"Send {self.count:,} values, flat or nested in that shape."
            )
        if self.datatype == "BYTES":
            return self._texts(values.flat)
        if self.datatype == "BOOL":
            return flags(self.name, values)
        if "INT" not in self.datatype:
            floats, nulls = numbers(self.name, values)
            return values if nulls.any() else floats
        integers = wholes(self.name, values)
        span = np.iinfo(DATATYPES[self.datatype])
        if (wrong := (integers < span.min) | (integers > span.max)).any():
            index = first(wrong)
            raise InputError(
                f"{place(self.name, index)} is {integers[index]}, which {self.datatype} cannot hold. Use INT64."
            )
        return integers

    def _from_bytes(self) -> Array:
        layout = DATATYPES[self.datatype]
        needed = self.count * layout.itemsize
        if self.datatype == "BYTES" and len(self.data) >= needed:
            return self._texts(self._pieces())
        if len(self.data) != needed:
            raise InputError(
                f"{self.name} has {len(self.data):,} bytes, but {self.datatype} of the shape {list(self.shape)} takes "
                f"{needed:,}{' or more' if self.datatype == 'BYTES' else ''}. Correct its shape or binary_data_size."
            )
        values = np.frombuffer(self.data, layout)
        if self.datatype == "BF16":
            return (values.astype(np.uint32) << 16).view(np.float32)
        # The copy is aligned, and does not keep the whole body alive.
        return flags(self.name, values) if self.datatype == "BOOL" else values.copy()

    def _pieces(self) -> list[bytes]:
        pieces: list[bytes] = []
        end = 0
        while len(pieces) < self.count and (start := end + _LENGTH.size) <= len(self.data):
            end = start + _LENGTH.unpack_from(self.data, end)[0]
            pieces.append(bytes(self.data[start:end]))
        if len(pieces) != self.count or end != len(self.data):
            raise InputError(
                f"The {len(self.data):,} bytes of {self.name} are not {self.count:,} texts, as its shape says. "
                "Put each text after its length, as 4 little-endian bytes."
            )
        return pieces

    def _texts(self, items: Iterable[Any]) -> Array:
        texts = np.empty(self.count, object)
        for position, item in enumerate(items):
            if not isinstance(item, str | bytes):
                raise InputError(f"{self.name}[{position}] is {show(item)}, but BYTES holds text. Put it in quotes.")
            texts[position] = as_text(f"{self.name}[{position}]", item)
        return texts


def output_tensor(value: Any) -> tuple[str, Array]:
    """The datatype and the array of an output. Floats go out as FP64, so that no certified figure is rounded."""
    text = isinstance(value, str) or (isinstance(value, tuple) and all(isinstance(item, str) for item in value))
    array = np.atleast_1d(np.asarray(value, object if text else None))
    if array.dtype.kind in "OU":
        return "BYTES", array
    if array.dtype.kind == "b":
        return "BOOL", array
    datatype = "FP64" if array.dtype.kind == "f" else "INT64"
    return datatype, array.astype(DATATYPES[datatype], copy=False)


def to_bytes(datatype: str, array: Array) -> bytes:
    if datatype != "BYTES":
        return array.tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, array.ravel().tolist()))
