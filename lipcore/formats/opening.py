"""Opens a file of any format, which its first bytes show, as a table, a series or the text of a grid."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lipcore.errors import InputError, show
from lipcore.formats.containers.archives import is_npz, is_workbook, unpack
from lipcore.formats.containers.arrays import HDF5, NPY, as_series, as_table, read_hdf5, read_npz
from lipcore.formats.containers.choice import Choice
from lipcore.formats.containers.workbook import read_workbook
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.delimited import read_delimited
from lipcore.formats.tables.id_columns import OtherFiles
from lipcore.formats.tables.layout import with_header
from lipcore.formats.tables.parquet import MAGIC, read_parquet
from lipcore.formats.tables.series import read_series
from lipcore.formats.tables.stacking import stack
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Array

Series = list[tuple[str, Table | Array]]
"""The files of a series, each with its name, parsed but not yet interpreted."""


def read_table(files: Mapping[str, bytes], file: str, context: ReadContext) -> Table:
    """Parse a file that holds one table."""
    choice = Choice(file, context, has_readings=file == "nodes" and "series" not in files)
    parsed = _parse(_only_part(files[file], choice), choice)
    return parsed if isinstance(parsed, Table) else as_table(parsed, file, context)


def grid_text(content: bytes, context: ReadContext, growth: int) -> str:
    """Decode a grid file. Each of its bytes will take up to `growth` bytes of memory."""
    content = _only_part(content, Choice("grid", context, has_readings=False))
    context.check_memory("grid", len(content) * growth)
    return context.decode("grid", content)


def open_series(content: bytes, context: ReadContext) -> Series:
    """Parse each file of a series."""
    choice = Choice("series", context, has_readings=True)
    parts = unpack("series", content, context)
    if len(parts) > 1 and (name := choice.named([part.name for part in parts])):
        parts = [part for part in parts if part.name == name]
    series = []
    cells = 0
    for name, part in parts:
        with _naming(name, len(parts) > 1):
            parsed = _parse(part, choice)
        cells += len(parsed.cells) if isinstance(parsed, Table) else parsed.size // 2
        context.check_table("series", cells=cells)
        series.append((show(name), parsed))
    return series


def interpret_series(series: Series, context: ReadContext, others: OtherFiles) -> NodeData:
    """Join the files of a series, and read them."""
    if (table := joined_table(series, context, others)) is None:
        return as_series([parsed for _, parsed in series if not isinstance(parsed, Table)], context)
    return read_series(table, context, others)


def joined_table(series: Series, context: ReadContext, others: OtherFiles) -> Table | None:
    """The files of a series as one table, or None if they are arrays."""
    tables = [(name, parsed) for name, parsed in series if isinstance(parsed, Table)]
    if not tables:
        return None
    if len(tables) < len(series):
        raise InputError("The files of series are partly tables and partly arrays. Send only files of one kind.")
    if len(tables) == 1:
        return tables[0][1]
    headed = [(name, with_header(table, context, others.ids)) for name, table in tables]
    context.warn(f"series is joined from {len(tables)} files, from {tables[0][0]} to {tables[-1][0]}.")
    return stack("series", headed)


def _only_part(content: bytes, choice: Choice) -> bytes:
    parts = dict(unpack(choice.file, content, choice.context))
    return next(iter(parts.values())) if len(parts) == 1 else parts[choice.among(list(parts), "file", list)]


def _parse(content: bytes, choice: Choice) -> Table | Array:
    if content.startswith(MAGIC):
        return read_parquet(choice.file, content, choice.context)
    if content.startswith(HDF5):
        return read_hdf5(content, choice)
    if content.startswith(NPY) or is_npz(content):
        return read_npz(content, choice)
    if is_workbook(content):
        return read_workbook(content, choice)
    return read_delimited(choice.file, content, choice.context, has_readings=choice.has_readings)


@contextmanager
def _naming(name: str, is_one_of_several: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not is_one_of_several:
            raise
        raise type(error)(f"In the file {show(name)}: {error}") from None
