"""What the readers of one set of files share."""

import json
from dataclasses import dataclass, field

from lipcore.errors import InputError, TooLargeError, show
from lipcore.formats.file_options import FileOptions

_NOT_TEXT = {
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


@dataclass(frozen=True)
class Reading:
    """The options, the most bytes that a file may unpack to, and what is to be reported."""

    options: FileOptions
    limit: int
    warnings: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)

    def guess(self, text: str, remedy: str) -> None:
        """Report a guess that decides how the rest is read."""
        text = f"{text} If that is wrong, {remedy}."
        if text not in self.guesses:
            self.guesses.append(text)
        self.warn(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def check_size(self, size: int, what: str, remedy: str = "Send less data") -> None:
        if size > self.limit:
            raise TooLargeError(
                f"{what} takes {size:,} bytes or more, past the limit of {self.limit:,}. {remedy}, or raise the limit."
            )

    def decode(self, file: str, content: bytes) -> str:
        """The text of a file, with \\n at the end of each line."""
        for start, kind in _NOT_TEXT.items():
            if content.startswith(start):
                wanted = "a MATPOWER .m case or pandapower JSON" if file == "grid" else "CSV or Parquet"
                raise InputError(f"{file} is {kind}, but must be {wanted}. Save it in that form.")
        try:
            text = content.decode(json.detect_encoding(content))
        except UnicodeError:
            text = self._decode_legacy(file, content)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if (position := text.find("\0")) >= 0:
            row = text.count("\n", 0, position) + 1
            raise InputError(f"{file}, row {row} holds a NUL character, so it is not plain text. Save it as UTF-8.")
        if not text.strip():
            raise InputError(f"{file} is empty. Export it again.")
        return text

    def _decode_legacy(self, file: str, content: bytes) -> str:
        encoding = self.options.encoding or "cp1252"
        try:
            text = content.decode(encoding)
        except LookupError:
            raise InputError(f"encoding is {show(encoding)}, which is not known. Use a name such as cp1251.") from None
        except UnicodeError:
            raise InputError(
                f"{file} is neither Unicode text nor {encoding}. Save it as UTF-8, or set encoding."
            ) from None
        if not self.options.encoding:
            self.warn(f"{file} is not UTF-8, and is read as Windows-1252. If names look wrong, set encoding.")
        return text
