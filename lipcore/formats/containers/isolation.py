"""Runs the parsers of workbooks and HDF5 files in a process of their own.

Both are native code that may allocate whatever a file asks for, and aborts the process where that fails. One stray
cell in the far corner of a sheet is enough, and so is a damaged HDF5 header.
"""

import io
import json
import os
import re
import subprocess
import sys
from typing import Any

from lipcore.errors import InputError, TooLargeError
from lipcore.formats.containers import extract
from lipcore.formats.reading import ReadContext

_KINDS = {"workbook": ("an Excel workbook", "python-calamine"), "hdf5": ("an HDF5 file", "h5py")}
_OUT_OF_MEMORY = re.compile(rb"memory allocation of|Cell limit exceeded")
_BASE_MEMORY = 2**29
_MEMORY_PER_UNPACKED_BYTE = 8
_MAX_MEMORY = 2**40
_BASE_SECONDS = 10
_BYTES_PER_SECOND = 50_000


def extract_items(kind: str, file: str, content: bytes, context: ReadContext) -> list[tuple[dict[str, Any], bytes]]:
    """Return what `extract.py` finds in a "workbook" or an "hdf5" file: each item's description and its bytes."""
    noun, package = _KINDS[kind]
    unpacked = context.caps.unpacked
    memory = int(min(context.caps.memory.most, _MEMORY_PER_UNPACKED_BYTE * unpacked.most, _MAX_MEMORY)) + _BASE_MEMORY
    seconds = _BASE_SECONDS + len(content) // _BYTES_PER_SECOND
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1", "HDF5_PLUGIN_PRELOAD": "::"}
    process = subprocess.run(
        [sys.executable, "-P", extract.__file__, kind, str(memory), str(seconds), str(unpacked.most)],
        input=content,
        capture_output=True,
        env=os.environ | settings,
    )
    if process.returncode == extract.NOT_INSTALLED:
        raise InputError(f"{file} is {noun}, which needs {package}. Install {package}, or save it as CSV.")
    if process.returncode == extract.TOO_LARGE or _OUT_OF_MEMORY.search(process.stderr):
        raise TooLargeError(
            f"{file}, once unpacked, is past the limit of {unpacked.most:,.0f} bytes, or takes over {memory:,} to "
            f"read. Send less data, clear any stray cell far from the table, or raise {unpacked.setting}."
        )
    if process.returncode:
        lines = process.stderr.decode(errors="replace").strip().splitlines()
        reason = lines[-1][:160] if lines and process.returncode > 0 else "its reader was stopped"
        raise InputError(f"{file} looks like {noun}, but cannot be read ({reason}). Save it again, or as CSV.")
    items = []
    output = io.BytesIO(process.stdout)
    while line := output.readline():
        item = json.loads(line)
        items.append((item, output.read(item["size"])))
    return items
