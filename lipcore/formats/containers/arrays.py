"""Reads the pandas frames and the plain arrays of an HDF5 file, an npz or an npy. Nothing is unpickled."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from lipcore.errors import InputError, show
from lipcore.formats.containers.choice import Choice
from lipcore.formats.containers.isolation import extract_items
from lipcore.formats.node_data import NodeData
from lipcore.formats.npz import open_zip, read_arrays, wrap_npy
from lipcore.formats.reading import ReadContext, marker_number
from lipcore.formats.tables.table import Origin, Table
from lipcore.formats.tables.text_arrays import Texts, to_list, to_texts
from lipcore.graph.arrays import Array

HDF5 = b"\x89HDF"
NPY = b"\x93NUMPY"

_GRAPH_ARRAYS = {"edge_index", "edges", "node_ids", "timestamps"}
_TABLE_OPTIONS = (
    "layout",
    "id_column",
    "time_column",
    "time_unit",
    "day_first",
    "time_zone",
    "series_header",
    "skip_rows",
)


@dataclass(frozen=True)
class _Node:
    """A group or a data set of an HDF5 file."""

    attributes: Mapping[str, str]
    array: Array | None
    """None for a group, for pickled objects, and for data that is kept in another file."""


def read_npz(content: bytes, choice: Choice) -> Array:
    content = wrap_npy(content) if content.startswith(NPY) else content
    with open_zip(content, "npz", "arrays") as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
    if "x" in names and _GRAPH_ARRAYS.intersection(names) and not choice.named(names):
        raise InputError(
            f"{choice.file} is an npz with the arrays of a whole graph. Send it alone, not as {choice.file}."
        )
    arrays, _ = read_arrays(content, limit=choice.context.caps, names=names)
    return _checked(arrays[choice.among(list(arrays), "array", lambda: _fitting(arrays, choice))], choice.file)


def read_hdf5(content: bytes, choice: Choice) -> Table | Array:
    nodes = {
        item["name"]: _Node(
            item["attributes"], np.ndarray(item["shape"], item["dtype"], values) if "dtype" in item else None
        )
        for item, values in extract_items("hdf5", choice.file, content, choice.context)
    }
    frames = [name for name, node in nodes.items() if "pandas_type" in node.attributes]
    inside = tuple(f"{frame}/" for frame in frames)
    arrays = {
        name: node.array for name, node in nodes.items() if node.array is not None and not name.startswith(inside)
    }
    name = choice.among([*frames, *arrays], "table", lambda: [*frames, *_fitting(arrays, choice)])
    if name in arrays:
        return _checked(arrays[name], choice.file)
    members = {path.removeprefix(f"{name}/"): node for path, node in nodes.items() if path.startswith(f"{name}/")}
    try:
        names, columns = _frame_columns(members, nodes[name].attributes.get("encoding", "utf-8"))
    except (LookupError, ValueError, TypeError, pa.ArrowException):
        raise InputError(
            f"In {choice.file}, {show(name)} is not a plain pandas frame of numbers: it has the format 'table', "
            "several levels of labels, or pickled columns such as those of text, which are never loaded. Save it with "
            "to_parquet or to_csv instead."
        ) from None
    count = len(columns[0]) + 1
    choice.context.check_table(choice.file, cells=count * len(columns), width=len(columns))
    cells = pa.concat_arrays(
        [part for pair in zip(names, columns, strict=True) for part in (to_texts([pair[0]]), pair[1])]
    )
    return Table.of(Origin(choice.file, choice.context, has_header=True, typed=True), cells, np.arange(count))


def _fitting(arrays: Mapping[str, Array], choice: Choice) -> list[str]:
    numeric = {
        name: array.shape for name, array in arrays.items() if array.dtype.kind in "biuf" and array.ndim in (2, 3)
    }
    if choice.file == "series" and "data" in numeric:
        return ["data"]
    return [name for name, shape in numeric.items() if len(shape) == 2 or choice.file == "series"]


def _checked(array: Array, file: str) -> Array:
    if array.dtype.kind not in "biuf" or not array.size or array.ndim not in ((2, 3) if file == "series" else (2,)):
        shapes = "[snapshots, sensors] or [snapshots, sensors, features]" if file == "series" else "[rows, columns]"
        raise InputError(
            f"{file} is an array of {array.dtype} with the shape {list(array.shape)}, but must hold numbers as "
            f"{shapes}. Reshape it."
        )
    return array


def _frame_columns(members: Mapping[str, _Node], encoding: str) -> tuple[list[str], list[Texts]]:
    """Return the names and the cells of a frame in pandas' fixed format, starting with its index.

    `axis0` has the names in order, `axis1` the index, and each block the columns of one type.
    """
    index = members["axis1"]
    labels = _texts(index, index.array, encoding)
    columns = {}
    for block in [name.removesuffix("_items") for name in members if name.endswith("_items")]:
        items = members[f"{block}_items"]
        node = members[f"{block}_values"]
        values = np.asarray(node.array).reshape(len(labels), -1)
        for name, column in zip(to_list(_texts(items, items.array, encoding)), values.T, strict=True):
            columns[name] = _texts(node, column, encoding)
    names = to_list(_texts(members["axis0"], members["axis0"].array, encoding))
    # PyTables pickles every attribute but text, and a pickle ends in a full stop.
    title = index.attributes.get("name", ".")
    if title.endswith("."):
        title = "time" if index.attributes.get("kind", "").startswith("datetime") else ""
    return [title, *names], [labels, *(columns[name] for name in names)]


def _texts(node: _Node, array: Any, encoding: str) -> Texts:
    if array is None or array.ndim != 1 or array.dtype.kind == "O":
        raise ValueError
    kind = node.attributes.get("value_type") or node.attributes.get("kind", "")
    if array.dtype.kind == "S":
        return to_texts([text.decode(encoding) for text in array.tolist()])
    if not kind.startswith("datetime64"):
        return to_texts(_for_pyarrow(array))
    unit = kind.partition("[")[2].partition(",")[0].rstrip("]") or "ns"
    times = pd.DatetimeIndex(array.astype(np.int64).view(f"datetime64[{unit}]"))
    if (zone := node.attributes.get("tz", "N.")) != "N.":
        times = times.tz_localize("UTC")
        with suppress(LookupError, ValueError, OSError):
            times = times.tz_convert(ZoneInfo(zone))
    return to_texts(times)


def _for_pyarrow(array: Array) -> Array:
    """pyarrow reads neither the other byte order, nor floats of another width than 32 or 64 bits."""
    is_odd_float = array.dtype.kind == "f" and array.itemsize not in (4, 8)
    return np.asarray(array, np.float64 if is_odd_float else array.dtype.newbyteorder("="))


def as_table(array: Array, file: str, context: ReadContext) -> Table:
    """Return an array [rows, columns], such as an adjacency matrix, as a table without a header."""
    context.check_table(file, cells=array.size, width=array.shape[1])
    origin = Origin(file, context, has_header=False, typed=True)
    return Table.of(origin, to_texts(_for_pyarrow(array).T.ravel()), np.arange(1, len(array) + 1))


def as_series(arrays: Sequence[Array], context: ReadContext) -> NodeData:
    """Return arrays [S, N] or [S, N, F], one after another in time, as readings without ids or timestamps."""
    arrays = [np.atleast_3d(array) for array in arrays]
    if len({array.shape[1:] for array in arrays}) > 1:
        shapes = show([list(array.shape) for array in arrays])
        raise InputError(
            f"The arrays of series have the shapes {shapes}. Send only those of the same sensors and features."
        )
    is_narrow = all(np.can_cast(array.dtype, np.float32) for array in arrays)
    with np.errstate(over="ignore", invalid="ignore"):
        x = np.concatenate(arrays, dtype=np.float32 if is_narrow else np.float64)
    options = context.options
    if unread := [name for name in _TABLE_OPTIONS if getattr(options, name) is not None]:
        context.warn(f"series is an array, with no columns of times or ids, so these are ignored: {', '.join(unread)}.")
    if options.ignore:
        context.remember(ignore=options.ignore)
        numbers = [str(number) for number in range(1, x.shape[-1] + 1)]
        if not set(options.ignore) < set(numbers):
            raise InputError(
                f"ignore is {show(list(options.ignore))}, but series is an array, whose features are numbered from 1 "
                f"to {len(numbers)}. Name some of those, and keep at least one."
            )
    x = np.delete(x, _ignored_features(x, context), axis=-1)
    if options.target and not len(options.target) == x.shape[-1] == 1:
        raise InputError(
            "target names columns, but series is an array, whose features have no names. Leave it out here, and "
            "choose the feature to forecast when you train."
        )
    for marker in context.markers:
        with np.errstate(over="ignore"):
            marked = x == x.dtype.type(marker_number(marker))
        context.note_marker("series", marker, int(np.count_nonzero(marked)))
        x[marked] = np.nan
    context.warn(
        f"series is read as {len(x)} evenly spaced snapshot(s) of {x.shape[1]} sensor(s), with {x.shape[2]} "
        "feature(s). An array has no ids and no timestamps."
    )
    return NodeData(x, None, None, fields={"feature_names": options.target or None})


def _ignored_features(x: Array, context: ReadContext) -> list[int]:
    names = context.options.ignore
    if names is None:
        names = context.remembered.ignore or ()
    ignored = [feature for feature in range(x.shape[-1]) if str(feature + 1) in names]
    return ignored if len(ignored) == len(set(names)) < x.shape[-1] else []
