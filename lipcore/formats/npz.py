"""Arrays from an `.npz` file. Every header is checked before any array is loaded; nothing is unpickled."""

import io
import math
import struct
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array
from lipcore.graph.caps import Caps
from lipcore.graph.document import FIELDS

try:
    from zlib_ng.zlib_ng import crc32  # Five times as fast, but lipcore runs without it.
except ImportError:
    from zlib import crc32  # type: ignore[assignment, unused-ignore]

DEFAULT_LIMIT = 2**30

_MIN_NUMBER_BYTES = 4
"""The least that one entry counts against the limit, since validation widens numbers to float32."""

_MIN_STRING_BYTES = 32
"""The least that one string counts against the limit, since it becomes a Python object."""

_MAX_MEMBERS = 1000
_MAX_AXES = 64
_MEMBER_SIGNATURE = b"PK\x01\x02"
_ZERO_COPY_BYTES = 2**18

CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, LookupError, SyntaxError, OverflowError, tokenize.TokenError),
)


class _UploadedZip(io.BytesIO):
    """An uploaded zip file that refuses too many directory entries before `zipfile` makes an object for each."""

    def __init__(self, content: bytes, kind: str, members: str) -> None:
        super().__init__(content)
        self._nouns = kind, members
        self.listing = True
        self._max_members = _MAX_MEMBERS + len(content) // 2**12

    def read(self, size: int | None = -1, /) -> bytes:
        piece = super().read(size)
        if self.listing and (listed := piece.count(_MEMBER_SIGNATURE)) > self._max_members:
            kind, members = self._nouns
            raise InputError(f"The {kind} lists {listed:,} {members}, past the limit of {_MAX_MEMBERS:,}. Send fewer.")
        return piece


def open_zip(content: bytes, kind: str, members: str) -> zipfile.ZipFile:
    """Open an uploaded zip file. An error calls it `kind`, and its entries `members`."""
    file = _UploadedZip(content, kind, members)
    archive = zipfile.ZipFile(file)
    file.listing = False
    return archive


def wrap_npy(content: bytes) -> bytes:
    """Return an `.npy` file as an npz with the one array `data`."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.npy", content)
    return file.getvalue()


def read_arrays(
    source: bytes | Path, *, limit: int | Caps = DEFAULT_LIMIT, names: Collection[str] = FIELDS
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """Return the arrays called `names`, and a warning about any others. `limit` caps their unpacked bytes."""
    caps = Caps.of(limit)
    with nullcontext(source) if isinstance(source, bytes) else source.open("rb") as file:
        try:
            with open_zip(file, "npz", "arrays") if isinstance(file, bytes) else zipfile.ZipFile(file) as archive:
                return _read_archive(archive, caps, names, source if isinstance(source, bytes) else None)
        except InputError:
            raise
        except CORRUPTION_ERRORS as error:
            raise InputError(
                f"This is not a whole .npz file ({str(error)[:120]}). Write it with numpy.savez, and send "
                "its bytes unchanged (with curl, --data-binary)."
            ) from None


def _read_archive(
    archive: zipfile.ZipFile, caps: Caps, names: Collection[str], content: bytes | None
) -> tuple[dict[str, Array], tuple[str, ...]]:
    members: dict[str, zipfile.ZipInfo] = {}
    ignored = []
    total = 0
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
            view = _zero_copy_view(content, member) if content and name == "x" else None
            arrays[name] = npy.read_array(stream, allow_pickle=False) if view is None else view
        if name == "pos" and arrays[name].dtype.kind not in "biuf":
            del arrays[name]
            ignored.append(name)
        else:
            _check_text(name, arrays[name])
    return arrays, (f"Unknown array(s) in the npz are ignored: {show(ignored)}.",) if ignored else ()


def _zero_copy_view(content: bytes, member: zipfile.ZipInfo) -> Array | None:
    """Return a large uncompressed numeric array as a read-only view of `content`, without a copy.

    Returns None for any other member, and for a damaged one, which numpy then reads or refuses.
    """
    if member.compress_type != zipfile.ZIP_STORED or not _ZERO_COPY_BYTES < member.file_size == member.compress_size:
        return None
    start = member.header_offset + 30 + sum(struct.unpack_from("<HH", content, member.header_offset + 26))
    stored = np.frombuffer(memoryview(content)[start : start + member.file_size], np.uint8)
    if npy.read_magic(head := io.BytesIO(stored[: 2**14].tobytes())) != (1, 0):
        return None
    shape, fortran_order, dtype = npy.read_array_header_1_0(head)
    numbers = stored[head.tell() :]
    if dtype.kind not in "biuf" or fortran_order or len(numbers) != math.prod(shape) * dtype.itemsize:
        return None
    return numbers.view(dtype).reshape(shape) if crc32(stored.data) == member.CRC else None


def _check_text(name: str, array: Array) -> None:
    """Refuse invalid code points, on which numpy raises `SystemError`, and records, which could hide them."""
    if array.dtype.kind == "V":
        raise InputError(f"The array {show(name)} in the npz holds records. Save numbers or text instead.")
    if array.dtype.kind == "U" and array.nbytes:
        points = array.ravel("K").view(np.dtype(np.uint32).newbyteorder(array.dtype.byteorder))
        if points.max() > sys.maxunicode:
            raise ValueError(f"{show(name)} holds text that is not Unicode")


def _unpacked_size(name: str, stream: IO[bytes], caps: Caps) -> int:
    """Validate an array's header, and return the bytes that the array counts against the limit."""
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
    if len(shape) > _MAX_AXES or any(length >= 2**63 for length in shape):
        raise ValueError(f"{show(name)} has a shape that no array can have")
    caps.check_shape(name, shape)
    item = max(dtype.itemsize, _MIN_STRING_BYTES if dtype.kind in "SU" else _MIN_NUMBER_BYTES)
    return math.prod(max(length, 1) for length in shape) * item
