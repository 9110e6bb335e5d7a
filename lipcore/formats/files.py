"""`read_files`, the entry point for CSV, Parquet and grid files. docs/how-to/files.md describes the formats."""

from os import PathLike
from pathlib import Path
from typing import Any

from lipcore.errors import InputError
from lipcore.formats.npz import DEFAULT_LIMIT
from lipcore.formats.reading import ReadContext
from lipcore.graph.caps import Caps
from lipcore.graph.graph import Graph
from lipcore.options.files import FileOptions

File = bytes | str | PathLike[str]


def read_files(
    *,
    edges: File | None = None,
    nodes: File | None = None,
    series: File | None = None,
    grid: File | None = None,
    limit: int | Caps = DEFAULT_LIMIT,
    **options: Any,
) -> Graph:
    """Read `edges` with `nodes` or `series`, or `grid` with or without `series`. Each is a path or a file's bytes.

    `options` are those of `FileOptions`, and `limit` caps the bytes that a file may unpack to. Every guess is in
    the graph's `warnings`.
    """
    # Imported here, since pandas is slow to load.
    from lipcore.formats.assembly import assemble

    context = ReadContext(FileOptions.from_mapping(options), Caps.of(limit))
    given = {"series": series, "nodes": nodes, "edges": edges, "grid": grid}
    return assemble({name: _content(name, file) for name, file in given.items() if file is not None}, context)


def _content(name: str, file: File) -> bytes:
    if isinstance(file, bytes):
        return file
    if not isinstance(file, str | PathLike):
        raise InputError(f"{name} is a {type(file).__name__}, but must be a path or the bytes of a file.")
    return Path(file).read_bytes()
