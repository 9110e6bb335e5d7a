"""Converts the value columns of a long series or a node table to features and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import BLANK, BOOLEANS, NO_LABEL, NUMBER, as_id, is_integer, normalise_name
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Array
from lipcore.graph.graph import Label

LABEL_NAMES = ("label", "class", "y", "target")

_ROW_NUMBERS = ("", "unnamed0", "index", "level0", "id", "rowid")
_MAX_CLASSES = 20


@dataclass(frozen=True)
class Values:
    cells: Array
    """[rows, F + T]: the features and then the targets, with NaN for no value. A class is its index in `classes`."""
    feature_names: list[str]
    target_names: list[str]
    classes: list[Label] | None = None


def kept_columns(table: Table, context: ReadContext) -> list[int]:
    """Return all columns except those in `ignore` and those with neither a name nor a value."""
    ignored = {table.find("ignore", name) for name in context.options.ignore or ()}
    if context.options.ignore is None:
        ignored = set(table.recall(context.remembered.ignore))
    if ignored:
        context.remember(ignore=table.spelling(sorted(ignored)))
    unnamed = {
        column for column, name in enumerate(table.names or ()) if not name and not table.filled[:, column].any()
    }
    return sorted(set(range(table.width)) - ignored - unnamed)


def row_numbers(table: Table, columns: Sequence[int]) -> list[int]:
    """Return the index columns that pandas, R or a database writes before a table's own columns."""
    return table.columns_named(_ROW_NUMBERS, [column for column in columns if column < 2])


def numeric_columns(
    table: Table, columns: Sequence[int], context: ReadContext, *, keep_empty: bool = False
) -> list[int]:
    """Return the columns that hold readings, and warn about the others."""
    index = row_numbers(table, columns)
    kinds = table.kinds[:, columns]
    wanted = (kinds == NUMBER).any(axis=0) | (keep_empty & (kinds == BLANK).all(axis=0))
    if keep_empty and context.markers:
        for position in np.flatnonzero(~wanted).tolist():
            wanted[position] = not set(context.markers).isdisjoint(table.distinct(columns[position])[0])
    kept = [column for column, keep in zip(columns, wanted, strict=True) if keep and column not in index]
    if others := sorted(set(columns) - set(kept)):
        if not kept:
            raise table.cell_error(0, others[-1], "and no column holds readings. Write them as numbers, without units.")
        names = show([table.name(column) for column in others])
        context.warn(f"In {table.file}, {len(others)} column(s) with no readings are left out: {names}.")
    if not kept:
        raise InputError(
            f"{table.file} has no column of readings besides its ids, times and targets. Add one, or if its "
            "columns were not told apart, set separator."
        )
    return kept


def check_names(table: Table, columns: Sequence[int], names: Sequence[str]) -> None:
    seen: dict[str, int] = {}
    for column, name in zip(columns, names, strict=True):
        if not name:
            raise InputError(f"{table.file}, column {column + 1} has values but no name. Name it, or add it to ignore.")
        if seen.setdefault(name, column) != column:
            raise InputError(
                f"{table.file} has {show(name)} at the head of both column {seen[name] + 1} and column "
                f"{column + 1}. Give each its own name, or if that row holds readings, set {table.file}_header=false."
            )


def read_values(table: Table, columns: Sequence[int], targets: Sequence[int], context: ReadContext) -> Values:
    """`targets` become labels, and the other numeric `columns` become features."""
    offered = set(columns)
    taken = set(targets)
    for target in targets:
        if target not in offered:
            raise InputError(
                f"target names {table.describe_column(target)}, which holds ids or times, or is in ignore. "
                "Name another."
            )
    features = numeric_columns(table, [column for column in columns if column not in taken], context)
    names = [table.name(column) for column in (*features, *targets)]
    check_names(table, [*features, *targets], names)
    classes = _read_classes(table, targets, context)
    numeric = features if classes else [*features, *targets]
    cells = read_numbers(table, numeric, context, readings=True)
    if classes:
        cells = np.column_stack([cells, classes[1]])
    return Values(cells, names[: len(features)], names[len(features) :], classes and classes[0])


def named_targets(table: Table, context: ReadContext) -> list[int]:
    return list(dict.fromkeys(table.find("target", name) for name in context.options.target or ()))


def _read_classes(table: Table, targets: Sequence[int], context: ReadContext) -> tuple[list[Label], Array] | None:
    """Return the classes and each row's class index, or None for regression targets."""
    requested = context.options.target_type
    if requested == "classes" and len(targets) != 1:
        raise InputError(f"target_type is 'classes', which needs one target, but there are {len(targets)}. Name one.")
    if len(targets) != 1 or requested == "numbers":
        return None
    (column,) = targets
    texts, inverse = table.distinct(column)
    known = [text for text in texts if text.lower() not in NO_LABEL]
    if not known:
        raise InputError(
            f"In {table.file}, the target {table.describe_column(column)} is empty. Fill it in, or name another."
        )
    all_boolean = all(text.lower() in BOOLEANS for text in known)
    all_integer = all(is_integer(text) and len(as_id(text)) < 16 for text in known)
    if not requested:
        few = len(set(map(as_id, known))) <= _MAX_CLASSES or normalise_name(table.name(column)) in ("label", "class")
        is_classification = all_boolean or (all_integer and few) or table.kind(column) != NUMBER
        kind, other = ("classes", "numbers") if is_classification else ("numbers", "classes")
        context.guess(f"The target {table.describe_column(column)} is read as {kind}.", f"set target_type={other}")
        if not is_classification:
            return None
    # A label such as 007 stays text.
    all_integer = all_integer and all(str(int(as_id(text))) == as_id(text) for text in known)
    if null_words := [text for text in texts if text and text.lower() in NO_LABEL]:
        context.warn(
            f"In {table.describe_column(column)}, {show(null_words)} means no label. Rename a real class of that name."
        )
    labels: dict[str, Label] = {
        text: BOOLEANS[text.lower()] if all_boolean else int(as_id(text)) if all_integer else text for text in known
    }
    index_of = {label: position for position, label in enumerate(dict.fromkeys(labels.values()))}
    return list(index_of), np.array([index_of[labels[text]] if text in labels else np.nan for text in texts])[inverse]
