"""Arrays, frames, files and PyG objects as the bodies of requests. Neither pandas nor torch is imported."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from lipclient.errors import InputError
from lipclient.options import GRAPH_FIELDS

if TYPE_CHECKING:
    import pandas as pd

NPZ = "application/x-npz"

Request = dict[str, Any]
"""Arguments of `httpx.request`."""


class Data(Protocol):
    """The part that the client uses of `torch_geometric.data.Data`."""

    def to_dict(self) -> dict[str, Any]: ...


File: TypeAlias = str | PathLike[str] | bytes
Table: TypeAlias = "File | pd.DataFrame | NDArray[Any]"
Graph: TypeAlias = File | Mapping[str, Any] | Data


def read_file(file: File) -> bytes:
    if isinstance(file, bytes):
        return file
    try:
        return Path(file).expanduser().read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"The file {str(file)[:200]!r} cannot be read ({reason}). Check its path.") from None


def is_frame(value: object) -> bool:
    return hasattr(value, "to_parquet")


def as_json(value: Any) -> str:
    """NaN stays NaN, so that the server reports it instead of taking it for a missing reading."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.datetime64) or hasattr(item, "isoformat"):
            return _iso_timestamp(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        if isinstance(item, range | Mapping):
            return dict(item) if isinstance(item, Mapping) else list(item)
        if type(item).__name__ == "NAType":
            return None
        raise InputError(f"A {type(item).__name__} cannot be sent. Use numbers, text, lists, dicts or arrays.")

    return json.dumps(value, default=plain, separators=(",", ":"))


def json_body(value: Any) -> Request:
    return {"content": as_json(value).encode(), "headers": {"Content-Type": "application/json"}}


def is_document(content: bytes) -> bool:
    """Whether it is an npz or JSON, and so not a table. A workbook, a zip of tables and an npz of PeMS are not."""
    if content.startswith(b"PK"):
        try:
            names = set(ZipFile(io.BytesIO(content)).namelist())
        except (BadZipFile, ValueError, NotImplementedError):
            return True  # The server says what is wrong with it.
        return "x.npy" in names or ("data.npy" not in names and all(name.endswith(".npy") for name in names))
    return content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


def document_of(graph: Mapping[str, Any] | Data) -> dict[str, Any]:
    """A graph document, with numpy arrays for all values that are rectangular and of one type."""
    if isinstance(graph, Mapping):
        given = {name: value for name, value in graph.items() if value is not None}
        if str(given.get("_module")).startswith("pandapower"):
            raise InputError(
                "This is a pandapower network, which describes a grid, and is neither a graph nor readings. Give the "
                "file as grid: --grid FILE in a command, or grid= in Python."
            )
        if unknown := [name for name in given if name not in GRAPH_FIELDS]:
            raise InputError(f"The graph has the unknown field {unknown[0]!r}. Use {', '.join(GRAPH_FIELDS)}.")
    elif hasattr(graph, "to_dict") and not hasattr(graph, "iloc"):
        stored = _with_edge_index(graph.to_dict())
        stored.setdefault("graph_index", stored.get("batch"))
        given = {name: stored[name] for name in GRAPH_FIELDS if stored.get(name) is not None}
    else:
        raise InputError(
            f"A {type(graph).__name__} is not a graph. Pass a dict of arrays, a PyG Data, or the path of an npz. "
            "A table goes in as series= or nodes=, with edges=."
        )
    if isinstance(x := given.get("x"), np.ma.MaskedArray):
        given |= {"x": x.filled(0), "missing": np.ma.getmaskarray(x) | given.get("missing", False)}
    if isinstance(y := given.get("y"), np.ma.MaskedArray):
        given["y"] = y.tolist()
    if "timestamps" in given and np.ndim(given["timestamps"]) == 1:
        given["timestamps"] = [_iso_timestamp(timestamp) for timestamp in given["timestamps"]]
    document = {name: _to_array(value) for name, value in given.items()}
    if not isinstance(graph, Mapping):
        document.setdefault("directed", np.asarray(not _is_undirected(document)))
    return document


def npz_body(document: Mapping[str, Any]) -> Request | None:
    """None if a value has nulls or mixed types, which only JSON can hold."""
    if not all(isinstance(value, np.ndarray) for value in document.values()):
        return None
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **document)
    return {"content": file.getvalue(), "headers": {"Content-Type": NPZ}}


def form_body(tables: Mapping[str, "Table | Sequence[Table] | None"], options: Mapping[str, Any]) -> Request:
    """A list of tables becomes several files of one field."""
    fields = {name: _form_field(name, value) for name, value in options.items() if value is not None}
    files = [
        (name, _form_file(name, table))
        for name, given in tables.items()
        if given is not None
        for table in (given if name == "series" and isinstance(given, list | tuple) else [given])
    ]
    return {"files": files, "data": fields}


def _form_file(name: str, table: Any) -> tuple[str, bytes]:
    """The file's name, by which errors tell several files apart, and its content."""
    if isinstance(table, str | PathLike):
        return Path(table).name.encode(errors="replace").decode(), read_file(table)
    return name, table if isinstance(table, bytes) else _encode_table(name, table)


def _with_edge_index(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a `Data`, with `edge_index` and `edge_weight` from `adj_t` if it has no list of edges."""
    stored = {name: value for name, value in attributes.items() if value is not None}
    if "edge_index" in stored or "edges" in stored:
        return stored
    if "adj_t" in stored:
        if "edge_weight" in stored:
            raise InputError("The Data has edge_weight beside adj_t, whose values are the weights. Remove one of them.")
        adj_t = stored["adj_t"]
        if hasattr(adj_t, "to_torch_sparse_coo_tensor"):  # A SparseTensor of the torch-sparse package.
            adj_t = adj_t.to_torch_sparse_coo_tensor()
        if not hasattr(adj_t, "to_sparse_coo") or adj_t.ndim != 2:
            raise InputError("adj_t must be an [N, N] tensor, with one weight per edge. Give edge_index instead.")
        entries = adj_t.detach().cpu().to_sparse_coo().coalesce()
        stored["edge_index"] = entries.indices().flip(0)
        stored["edge_weight"] = entries.values()
    elif "adj" in stored:
        raise InputError("The Data has its edges in adj, which is not read. Give them as edge_index or adj_t.")
    return stored


def _form_field(name: str, value: Any) -> str | list[str]:
    if not isinstance(value, list | tuple | np.ndarray):
        return str(value)
    # A comma in a marker is decimal, so each marker has a field of its own.
    return list(map(str, value)) if name == "missing_value" else ",".join(map(str, value))


def _iso_timestamp(timestamp: Any) -> Any:
    if isinstance(timestamp, np.datetime64):
        return str(
            timestamp.astype("datetime64[s]" if timestamp == timestamp.astype("datetime64[s]") else "datetime64[us]")
        )
    return timestamp.isoformat() if hasattr(timestamp, "isoformat") else timestamp


def _to_array(value: Any) -> Any:
    if hasattr(value, "detach"):
        tensor = value.detach().cpu().to_dense()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    with suppress(ValueError):  # Ragged rows are sent as they are, and the server reports them.
        array = np.asarray(value)
        if array.dtype.kind in "biuf" or (array.dtype.kind in "SU" and array is value):
            return array
        # numpy would turn numbers beside text into text.
        if all(isinstance(item, str) for item in np.asarray(value, object).flat):
            return array.astype(str)
    return np.asarray(value, object).tolist() if hasattr(value, "__array__") else value


def _is_undirected(document: Mapping[str, Any]) -> bool:
    """In PyG every listed edge is directed, so an undirected graph lists each both ways with equal attributes."""
    index = document.get("edge_index")
    if not isinstance(index, np.ndarray) or index.ndim != 2 or len(index) != 2:
        return True
    edge_values = [np.asarray(document[name]) for name in ("edge_weight", "edge_attr") if name in document]
    if any(values.shape[:1] != index.shape[1:] for values in edge_values):
        return True
    forward = np.lexsort(index)
    backward = np.lexsort(index[::-1])
    return np.array_equal(index[:, forward], index[::-1, backward]) and all(
        np.array_equal(values[forward], values[backward]) for values in edge_values
    )


def _encode_table(name: str, table: Any) -> bytes:
    """Parquet, or CSV for a table without column names, which Parquet cannot hold."""
    if isinstance(table, np.ndarray) and table.ndim == 2:
        text = io.StringIO()
        csv.writer(text).writerows(table.tolist())
        return text.getvalue().encode()
    if not is_frame(table) or table.columns.nlevels > 1:
        raise InputError(
            f"{name} is a {type(table).__name__}, but must be a path, bytes, a 2-D array, or a pandas frame with "
            "one row of column names."
        )
    index = table.index
    names = list(table.columns)
    has_integer_index = index.dtype.kind in "iu" and index.name is None
    if names == list(range(len(names))):
        return str(table.to_csv(header=False, index=not has_integer_index)).encode()
    # Whole numbers in the index are ids only in a matrix or a node table.
    keep_index = (
        not has_integer_index
        or set(index) == set(names)
        or (name in ("nodes", "limits") and list(index) != list(range(len(index))))
    )
    named = table.set_axis(list(map(str, names)), axis=1)
    try:
        return bytes(named.to_parquet(index=keep_index))
    except (ImportError, ValueError, TypeError, NotImplementedError):  # Mixed types, or one name twice.
        return str(named.to_csv(index=keep_index)).encode()
