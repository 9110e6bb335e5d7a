"""Arrays from an `.npz` file. Every header is checked before any array is loaded; nothing is unpickled."""

import io
import math
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array
from lipcore.graph.caps import Caps
from lipcore.graph.document import FIELDS

DEFAULT_LIMIT = 2**30

_SMALLEST_ITEM = 4
"""Bytes charged for one entry: narrower types grow to at least float32 when they are checked."""

_SMALLEST_TEXT = 32
"""The same for text, which becomes a Python object."""

_MOST_MEMBERS, _MOST_AXES = 1000, 64
_MEMBER_MARK = b"PK\x01\x02"

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, LookupError, SyntaxError, OverflowError, tokenize.TokenError),
)


def read_arrays(
    source: bytes | Path, *, limit: int | Caps = DEFAULT_LIMIT, names: Collection[str] = FIELDS
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """The arrays called `names`, and a warning about any others. `limit` caps their unpacked bytes."""
    caps = Caps.of(limit)
    if isinstance(source, bytes) and (listed := source.count(_MEMBER_MARK)) > _MOST_MEMBERS + len(source) // 2**12:
        raise InputError(
            f"The npz lists {listed:,} arrays, past the limit of {_MOST_MEMBERS:,}. Send only the graph's."
        )
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, caps, names)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"This is not a whole .npz file ({str(error)[:120]}). Write it with numpy.savez, and send "
                "its bytes unchanged (with curl, --data-binary)."
            ) from None


def _read_archive(
    archive: zipfile.ZipFile, caps: Caps, names: Collection[str]
) -> tuple[dict[str, Array], tuple[str, ...]]:
    members: dict[str, zipfile.ZipInfo] = {}
    ignored, total = [], 0
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{show(name)} is packed by a method that numpy does not use")
        if name in members:
            raise ValueError(f"it holds {show(name)} twice")
        size = member.file_size
        if member.filename.endswith(".npy") or name in names:
            with archive.open(member) as stream:
                size = max(size, _unpacked_size(name, stream, caps))
        total += size
        caps.unpacked.check(total, f"With the array {show(name)}, the npz unpacks to {{}} bytes or more")
        if name in names:
            members[name] = member
        else:
            ignored.append(name)
    arrays = {}
    for name, member in members.items():
        with archive.open(member) as stream:
            arrays[name] = npy.read_array(stream, allow_pickle=False)
        if name == "pos" and arrays[name].dtype.kind not in "biuf":
            del arrays[name]
            ignored.append(name)
        else:
            _check_text(name, arrays[name])
    return arrays, (f"Unknown array(s) in the npz are ignored: {show(ignored)}.",) if ignored else ()


def _check_text(name: str, array: Array) -> None:
    """numpy fails with a SystemError on text whose numbers are past Unicode. It may also lie inside records."""
    if array.dtype.kind == "V":
        raise InputError(f"The array {show(name)} in the npz holds records. Save numbers or text instead.")
    if array.dtype.kind == "U" and array.nbytes:
        points = array.ravel("K").view(np.dtype(np.uint32).newbyteorder(array.dtype.byteorder))
        if points.max() > sys.maxunicode:
            raise ValueError(f"{show(name)} holds text that is not Unicode")


def _unpacked_size(name: str, stream: IO[bytes], caps: Caps) -> int:
    # Only the start is read, since a header may claim any length for itself.
    head = io.BytesIO(stream.read(2**14))
    version = npy.read_magic(head)
    shape, _, dtype = (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(head)
    if np.dtype(dtype).hasobject:
        raise InputError(
            f"The array {show(name)} in the npz holds pickled Python objects, which are never loaded. "
            "Save numbers or text instead, for example with array.astype(str)."
        )
    if any(length < 0 for length in shape):
        raise ValueError(f"{show(name)} has a negative length")
    if len(shape) > _MOST_AXES or any(length >= 2**63 for length in shape):
        raise ValueError(f"{show(name)} has a shape that no array can have")
    caps.check_shape(name, shape)
    item = max(dtype.itemsize, _SMALLEST_TEXT if dtype.kind in "SU" else _SMALLEST_ITEM)
    return math.prod(max(length, 1) for length in shape) * item
