"""Extracts the sheets of a workbook, or the arrays of an HDF5 file. It runs as a script, and imports none of lipcore.

Its arguments are the kind of file, the limits on its memory and CPU seconds, and the limit on the bytes that it writes.
It reads the file from standard input. For each item it writes a line of JSON, and then `size` bytes.
"""

import csv
import io
import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

NOT_INSTALLED = 3
TOO_LARGE = 4

_Item = tuple[dict[str, Any], bytes]
_ATTRIBUTES = ("pandas_type", "kind", "name", "tz", "encoding", "value_type")


def _sheets(content: bytes, limit: float) -> Iterator[_Item]:
    """Yield each worksheet as CSV, in which a row has the line number that it has in the workbook."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for about in workbook.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet:
            sheet = workbook.get_sheet_by_name(about.name)
            if sheet.height * sheet.width > limit:
                raise MemoryError
            text = io.StringIO()
            text.write("\n" * (sheet.start or (0, 0))[0])
            csv.writer(text, lineterminator="\n").writerows(map(_spelt, row) for row in sheet.to_python())
            yield {"name": about.name, "hidden": about.visible != SheetVisibleEnum.Visible}, text.getvalue().encode()


def _spelt(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, time):
        return _spelt(datetime.combine(date.min, cell)).partition(" ")[2]
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, datetime) and not 20_000 < cell.microsecond < 980_000:
        # A time is a fraction of a day, which drifts when a formula adds five minutes to each row.
        return str((cell + timedelta(seconds=0.5)).replace(microsecond=0))
    return " ".join(str(cell).replace("\0", "").splitlines())


def _datasets(content: bytes, limit: float) -> Iterator[_Item]:
    """Yield each group's and array's attributes, and the bytes of each array of numbers or text that the file holds."""
    import h5py
    import numpy as np

    with h5py.File(io.BytesIO(content)) as file:
        names: list[str] = []
        file.visit(names.append)  # It follows no link to another file.
        for name in names:
            node = file[name]
            attributes = {key: node.attrs[key] for key in _ATTRIBUTES if key in node.attrs}
            texts = {
                key: one.decode("latin-1") if isinstance(one, bytes) else str(one) for key, one in attributes.items()
            }
            item: dict[str, Any] = {"name": name, "attributes": texts}
            is_here = isinstance(node, h5py.Dataset) and node.shape and not node.external and not node.is_virtual
            if not is_here or not (node.dtype.kind in "biuf" or h5py.check_string_dtype(node.dtype)):
                yield item, b""
                continue
            if math.prod(node.shape) * max(node.dtype.itemsize, 4) > limit:
                raise MemoryError
            if node.id.get_type().get_class() == h5py.h5t.BITFIELD:
                # PyTables stores true and false so, and h5py converts a bit field to nothing.
                array = np.empty(node.shape, node.dtype)
                node.id.read(h5py.h5s.ALL, h5py.h5s.ALL, array, node.id.get_type())
            else:
                array = np.asarray(node[()], "S" if node.dtype.kind == "O" else node.dtype)
            yield item | {"dtype": array.dtype.str, "shape": array.shape}, array.tobytes()


def main(kind: str, memory: str, seconds: str, limit: str) -> int:
    with suppress(ImportError, ValueError, OSError):  # Only Linux has all of these.
        import resource

        for which, most in ((resource.RLIMIT_CORE, "0"), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_AS, memory)):
            resource.setrlimit(which, (int(most), int(most)))
    left = float(limit)
    try:
        for item, content in {"workbook": _sheets, "hdf5": _datasets}[kind](sys.stdin.buffer.read(), left):
            line = json.dumps(item | {"size": len(content)}).encode() + b"\n"
            left -= len(line) + len(content)
            if left < 0:
                return TOO_LARGE
            sys.stdout.buffer.writelines([line, content])
    except ModuleNotFoundError:
        return NOT_INSTALLED
    except MemoryError:
        return TOO_LARGE
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
