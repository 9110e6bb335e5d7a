"""Unpacks gzip and zip within the limit on the unpacked size, and packs several files into one."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

from lipcore.errors import InputError, TooLargeError, show
from lipcore.formats.npz import CORRUPTION_ERRORS, open_zip
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import natural_key

_GZIP = b"\x1f\x8b"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_AS_SENT = b"files in the order in which they were sent"
_HIDDEN = re.compile(r"(^|/)(\.[^/.]|__MACOSX/|Thumbs\.db$|~\$)|/$")
_NOT_DATA = re.compile(r"(^|/)(read_?me|licen[cs]e)[^/]*$|\.(pdf|md|html?|docx?|rtf|xml|png|jpe?g)$", re.IGNORECASE)
_MAX_DEPTH = 3
_MAX_FILES = 2000
_CHUNK_BYTES = 2**22


class Part(NamedTuple):
    """One file that is not an archive."""

    name: str
    content: bytes


def bundle(parts: Sequence[Part]) -> bytes:
    """Return several files as one zip, from which `unpack` gives them back in this order."""
    if len(parts) == 1:
        return parts[0].content
    names = [part.name for part in parts]
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _AS_SENT
        for number, (name, content) in enumerate(parts, 1):
            is_usable = 0 < len(name) <= 200 and name.isprintable() and names.count(name) == 1
            archive.writestr(name if is_usable else f"file {number}", content)
    return file.getvalue()


def is_workbook(content: bytes) -> bool:
    return content.startswith(_OLD_EXCEL) or _zip_kind(content) == "workbook"


def is_npz(content: bytes) -> bool:
    return _zip_kind(content) == "npz"


def _zip_kind(content: bytes) -> str | None:
    if not content.startswith(_ZIP):
        return None
    with _refusing_damage("The file"), open_zip(content, "zip", "files") as archive:
        names = archive.namelist()
        if archive.comment == _AS_SENT:
            return "archive"
    if {"[Content_Types].xml", "content.xml"} & set(names):
        return "workbook"
    return "npz" if names and all(name.endswith(".npy") for name in names) else "archive"


def unpack(file: str, content: bytes, context: ReadContext) -> list[Part]:
    """Return the files inside an archive, or else the file itself. A zip's are in the natural order of their names."""
    with _refusing_damage(file):
        parts = list(_Unpacker(file, context).parts(Part(file, content), _MAX_DEPTH))
    if not parts:
        raise InputError(f"{file} is a zip archive with no table in it. Send one that holds the data.")
    return parts


@contextmanager
def _refusing_damage(file: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except CORRUPTION_ERRORS as error:
        raise InputError(
            f"{file} is not a whole gzip, zip, npz or Excel file ({str(error)[:120]}). Send it again, or send the "
            "table as CSV."
        ) from None


class _Unpacker:
    def __init__(self, file: str, context: ReadContext) -> None:
        self._file = file
        self._context = context
        self._size = 0
        self._count = 0

    def _add(self, size: int) -> None:
        self._size += size
        self._context.check_size(self._size, f"{self._file}, once unpacked,")

    def _read(self, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        content = io.BytesIO()
        while chunk := stream.read(_CHUNK_BYTES):
            self._add(len(chunk))
            content.write(chunk)
        return content.getvalue()

    def parts(self, part: Part, depth: int) -> Iterator[Part]:
        is_gzip = part.content.startswith(_GZIP)
        if not is_gzip and not part.content.startswith(_ZIP):
            yield part
            return
        if not depth:
            raise InputError(f"{self._file} has archives within archives, over {_MAX_DEPTH} deep. Unpack it first.")
        if is_gzip:
            with gzip.GzipFile(fileobj=io.BytesIO(part.content)) as stream:
                yield from self.parts(Part(part.name, self._read(stream)), depth - 1)
            return
        with open_zip(part.content, "zip", "files") as archive:
            if _zip_kind(part.content) != "archive":
                self._add(sum(member.file_size for member in archive.infolist()))
                yield part
                return
            for member in self._data_members(archive):
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError(f"{show(member.filename)} is packed by another method than deflate")
                with archive.open(member) as packed:
                    yield from self.parts(Part(member.filename, self._read(packed)), depth - 1)

    def _data_members(self, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
        members = archive.infolist()
        self._count += len(members)
        if self._count > _MAX_FILES:
            raise TooLargeError(f"{self._file} holds more than {_MAX_FILES:,} files. Join them into fewer.")
        if archive.comment == _AS_SENT:
            return members
        members = [member for member in members if not _HIDDEN.search(member.filename)]
        if others := [member.filename for member in members if _NOT_DATA.search(member.filename)]:
            self._context.warn(f"In {self._file}, {show(others)} are not tables, and are left out.")
        tables = [member for member in members if member.filename not in others]
        return sorted(tables, key=lambda member: natural_key(member.filename))
