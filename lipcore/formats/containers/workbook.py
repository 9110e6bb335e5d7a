"""Reads a sheet of an Excel or OpenDocument workbook into a `Table`."""

import numpy as np

from lipcore.errors import InputError, TooLargeError
from lipcore.formats.containers.choice import Choice
from lipcore.formats.containers.isolation import extract_items
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import NUMBER, TIME
from lipcore.formats.tables.delimited import parse_text
from lipcore.formats.tables.edge_columns import endpoint_columns
from lipcore.formats.tables.table import SAMPLE_ROWS, Origin, Table


def read_workbook(content: bytes, choice: Choice) -> Table:
    items = extract_items("workbook", choice.file, content, choice.context)
    sheets = {item["name"]: text for item, text in items}

    def parse(name: str, context: ReadContext) -> Table:
        origin = Origin(choice.file, context, separator=",", typed=True)
        return parse_text(origin, sheets[name], has_readings=choice.has_readings)

    def likeness(name: str) -> int:
        try:
            return _likeness(parse(name, choice.context.scratch()))
        except TooLargeError:
            raise
        except InputError:
            return 0

    def fitting() -> list[str]:
        scores = {item["name"]: likeness(item["name"]) for item, _ in items if not item["hidden"]}
        return [name for name, score in scores.items() if score == max(scores.values())]

    return parse(choice.among(list(sheets), "sheet", fitting), choice.context)


def _likeness(table: Table) -> int:
    """Return 0 for an empty sheet, 1 for notes, 2 for a table, and 3 for one of the kind that this file should hold."""
    kinds = table.kinds[:SAMPLE_ROWS]
    has_numbers = (2 * np.count_nonzero(kinds == NUMBER, axis=0) >= max(len(kinds) - 1, 1)).any()
    has_times = (2 * np.count_nonzero(kinds == TIME, axis=0) >= max(len(kinds), 3)).any()
    has_ends = bool(endpoint_columns(table))
    if min(kinds.shape) < 2 or not (has_numbers or has_ends):
        return 1
    kind = "edges" if has_ends else "series" if has_times else "nodes"
    return 3 if kind == table.file else 2
