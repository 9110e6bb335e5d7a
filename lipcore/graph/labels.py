"""Validates the labels `y`, for classification or regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import (
    LARGEST_WHOLE,
    Array,
    Bools,
    as_array,
    as_text,
    check_finite,
    first,
    is_instance,
    narrowest_float,
    normalised,
    numbers,
    place,
    texts,
)
from lipcore.graph.graph import UNLABELLED, Label, Labels


def read_labels(document: Mapping[str, Any], *, shapes: Mapping[tuple[int, ...], str], warnings: list[str]) -> Labels:
    """Read `y`. `shapes` maps each allowed shape of class labels to its meaning; regression adds a last axis."""
    y = as_array("y", document["y"])
    if y.shape in shapes:
        labels = _read_classes(y, document.get("class_names"), warnings)
        unused = "target_names"
    elif y.shape[:-1] in shapes and y.shape[-1]:
        labels = _read_regression_targets(y, document.get("target_names"))
        unused = "class_names"
    else:
        allowed = " or ".join(f"{list(shape)} ({meaning})" for shape, meaning in shapes.items())
        raise InputError(
            f"y has the shape {list(y.shape)}, but classes must be {allowed}, and numbers add a last axis "
            "with one entry per target. Use null where there is no label."
        )
    if unused in document:
        kind = "numbers" if labels.classes is None else "classes"
        warnings.append(f"{unused} is ignored, because y holds {kind}.")
    return labels


def _read_regression_targets(y: Array, names: Any) -> Labels:
    values, _ = numbers("y", y)
    unknown = np.isnan(values)
    check_finite(np.where(unknown, 0, values), lambda i: place("y", i), remedy="Use null for no label.")
    if names is not None:
        names = texts("target_names", names, count=y.shape[-1], of="target")
    return Labels(narrowest_float(np.where(unknown, np.nan, values)), None, names)


def _read_classes(y: Array, names: Any, warnings: list[str]) -> Labels:
    is_text = y.dtype.kind in "US" or (y.dtype == object and is_instance(y, str).any())
    values, known = _text_classes(y, warnings) if is_text else _integer_classes(y, warnings)
    distinct, positions = np.unique(values, return_inverse=True)
    codes = np.full(y.shape, UNLABELLED, np.int64)
    codes[known] = positions
    classes = tuple(distinct.tolist())
    return Labels(codes, classes, None if names is None else _match_names(classes, names))


def _text_classes(y: Array, warnings: list[str]) -> tuple[Array, Bools]:
    items = y.astype(object)
    known = np.array([item is not None and item == item for item in items.flat]).reshape(y.shape)
    mixed = known & ~is_instance(items, str, bytes)
    if mixed.any():
        index = first(mixed)
        raise InputError(
            f"{place('y', index)} is {show(items[index])}, but other labels are text. "
            "Write all classes as text or all as whole numbers, with null for no label."
        )
    spelling = {item: as_text("A label in y", item) for item in dict.fromkeys(items[known])}
    items[known] = [spelling[item] for item in items[known]]
    if empty := np.count_nonzero(items == ""):
        warnings.append(f"{empty} label(s) in y are empty text, and count as unlabelled.")
        known &= items != ""
    _warn_of_lookalikes(sorted(set(spelling.values())), warnings)
    return items[known], known


def _warn_of_lookalikes(labels: list[str], warnings: list[str]) -> None:
    groups: dict[str, list[str]] = {}
    for label in labels:
        plain = " ".join(normalised("NFKC", label).casefold().split()).rstrip(".")
        groups.setdefault(plain, []).append(label)
    if alike := [group for group in groups.values() if len(group) > 1]:
        warnings.append(
            f"Some labels in y differ only in case, spaces, a full stop or Unicode form: {show(alike)}. "
            "They are separate classes. If they mean the same, spell them alike."
        )


def _integer_classes(y: Array, warnings: list[str]) -> tuple[Array, Bools]:
    values, _ = numbers("y", y)
    known = ~np.isnan(values)
    wrong = known & ((values != np.rint(values)) | (np.abs(values) >= LARGEST_WHOLE))
    if wrong.any():
        index = first(wrong)
        raise InputError(
            f"{place('y', index)} is {float(values[index]):g}, but a class is text or a whole number under "
            f"2^53. To predict numbers, give y a last axis: the shape {[*y.shape, 1]}."
        )
    if marked := np.count_nonzero(values == UNLABELLED):
        warnings.append(f"{marked} label(s) in y are -1, and count as unlabelled. Renumber a real class -1.")
        known &= values != UNLABELLED
    is_boolean = y.dtype == bool or (y.dtype == object and is_instance(y[known], bool).all())
    return values[known].astype(bool if is_boolean else np.int64), known


def _match_names(classes: tuple[Label, ...], value: Any) -> tuple[str, ...]:
    """Return a name for each class: indexed by the class's number if that fits, and otherwise in sorted order."""
    names = texts("class_names", value, count=None, of="class")
    if all(isinstance(label, int) and 0 <= label < len(names) for label in classes):
        return tuple(names[int(label)] for label in classes)
    if set(classes) <= set(names):
        return tuple(str(label) for label in classes)
    if len(names) != len(classes):
        raise InputError(
            f"class_names has {len(names)} entries, but y has the {len(classes)} classes {show(classes)}. "
            "Give one name per class, in that order."
        )
    return names
