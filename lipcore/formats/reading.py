"""The context that the readers of one set of files share, and the one place where bytes become text."""

import codecs
import json
from dataclasses import dataclass, field

from charset_normalizer import from_bytes

from lipcore.errors import InputError, show
from lipcore.graph.caps import Caps
from lipcore.options.files import FileOptions

_BINARY_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as an Excel workbook or an npz",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "packed with gzip",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a numpy array",
    b"MATLAB ": "a MATLAB .mat file",
    b"%PDF-": "a PDF",
    b"\x80\x04": "a pickle",
    b"\x80\x05": "a pickle",
}

_CELL_BYTES = 56
_TEXT_BYTES = 200
_COLUMN_BYTES = 1024
"""Upper estimates of the memory that a table takes per cell, per distinct value and per column."""

_HOST_NAME_CODECS = ("punycode", "idna")
"""These codecs are refused: they are not for files, and take quadratic time."""


@dataclass(frozen=True)
class ReadContext:
    """The reader options and size limits of one call, and the warnings that it has collected."""

    options: FileOptions
    caps: Caps
    warnings: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)

    def guess(self, text: str, remedy: str) -> None:
        """Record a guess that affects how the rest is read. It becomes a warning, and is added to any later error."""
        text = f"{text} If that is wrong, {remedy}."
        if text not in self.guesses:
            self.guesses.append(text)
        self.warn(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def check_size(self, size: int, what: str, remedy: str = "Send less data") -> None:
        self.caps.unpacked.check(size, f"{what} takes {{}} bytes or more", remedy)

    def check_memory(self, file: str, size: int) -> None:
        self.caps.memory.check(size, f"{file} takes about {{}} bytes or more to read", "Send the graph as an npz")

    def check_table(self, file: str, *, cells: int, texts: int = 0, width: int = 0) -> None:
        """Check a table's estimated memory against the limit. `texts` is the number of distinct values."""
        self.check_memory(file, cells * _CELL_BYTES + texts * _TEXT_BYTES + width * _COLUMN_BYTES)

    def decode(self, file: str, content: bytes) -> str:
        """Return the text of a file, with \\n line endings. Every text format is decoded here."""
        for signature, kind in _BINARY_SIGNATURES.items():
            if content.startswith(signature):
                wanted = "a MATPOWER .m case or pandapower JSON" if file == "grid" else "CSV or Parquet"
                raise InputError(f"{file} is {kind}, but must be {wanted}. Save it in that form.")
        encoding = self.options.encoding
        text = _decode_as(file, content, encoding) if encoding else self._decode_default(file, content)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if (position := text.find("\0")) >= 0:
            row = text.count("\n", 0, position) + 1
            raise InputError(f"{file}, row {row} holds a NUL character, so it is not plain text. Save it as UTF-8.")
        if not text.strip():
            raise InputError(f"{file} is empty. Export it again.")
        return text

    def _decode_default(self, file: str, content: bytes) -> str:
        """Decode Unicode or Windows-1252.

        `chunk_size=0` turns off charset-normalizer's language statistics, which misread short tables of ids.
        Without them it cannot tell the byte order of UTF-16 that has no byte-order mark, so `json` names the UTF.
        """
        encodings = [json.detect_encoding(content).removesuffix("-sig"), "cp1252"]
        match = from_bytes(content, cp_isolation=encodings, steps=1, chunk_size=0, preemptive_behaviour=False).best()
        if match is None:
            raise InputError(f"{file} is neither Unicode text nor cp1252. Save it as UTF-8, or set encoding.")
        if match.encoding == "cp1252":
            self.warn(f"{file} is not UTF-8, and is read as Windows-1252. If names look wrong, set encoding.")
        return str(match)


def _decode_as(file: str, content: bytes, encoding: str) -> str:
    try:
        if codecs.lookup(encoding).name in _HOST_NAME_CODECS:
            raise LookupError(encoding)
        return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except LookupError:
        raise InputError(f"encoding is {show(encoding)}, which is not known. Use a name such as cp1251.") from None
    except UnicodeError:
        raise InputError(f"{file} is not {encoding} text. Correct encoding, or leave it out for UTF-8.") from None


Reading = ReadContext
"""The name that service/prediction/files.py imports."""
