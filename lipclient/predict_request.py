"""Encodes the request of `POST /predict` or `/contingencies` as a form, an npz or JSON, according to its input."""

import json
from collections.abc import Mapping
from os import PathLike
from typing import Any

from lipclient import payloads
from lipclient.errors import InputError
from lipclient.options import EDGE_FIELDS, READINGS
from lipclient.payloads import Request, Table

_MAX_QUERY_LENGTH = 3000
"""In characters. Proxies accept this much even after percent-encoding."""


def prediction_request(
    fields: Mapping[str, Any], data: Any, graph_files: Mapping[str, "Table | None"], reader: Mapping[str, Any]
) -> Request:
    """Tables go as a form and arrays as an npz, with `fields` in the query string. The rest is JSON."""
    fields, limit_table = split_off_limit_table({name: value for name, value in fields.items() if value is not None})
    if isinstance(data, str | PathLike):
        data = payloads.read_file(data)
    is_table = payloads.is_frame(data) or (isinstance(data, bytes) and not payloads.is_document(data))
    if is_table or (data is None and graph_files["grid"] is not None):
        tables = {"readings": data, **graph_files, "limits": limit_table}
        if query := _query(fields):
            return payloads.form_body(tables, reader) | {"params": query}
        return payloads.form_body({**tables, "document": payloads.as_json(fields).encode()}, reader)
    if (reader and limit_table is None) or any(file is not None for file in graph_files.values()):
        raise InputError(
            "edges, grid and reader options go with a table of readings: a CSV or Parquet file, or a frame."
        )
    request = _document_request(fields, data)
    if limit_table is None:
        return request
    form = payloads.form_body({"document": request["content"], "limits": limit_table}, reader)
    return form | {"params": request.get("params", {})}


def split_off_limit_table(fields: dict[str, Any]) -> tuple[dict[str, Any], "Table | None"]:
    """`limits["nodes"]` may be a file or a frame, which the server reads."""
    limits = fields.get("limits")
    table = limits.get("nodes") if isinstance(limits, Mapping) else None
    if not (isinstance(table, str | PathLike | bytes) or payloads.is_frame(table)):
        return fields, None
    return fields | {"limits": {side: value for side, value in fields["limits"].items() if side != "nodes"}}, table


def _query(fields: Mapping[str, Any]) -> dict[str, str] | None:
    """The query parameters, or None if they are too long for a URL."""
    query = _query_parameters(fields)
    return query if sum(map(len, query.values())) <= _MAX_QUERY_LENGTH else None


def _query_parameters(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: value if name in ("model", "dataset") else payloads.as_json(value) for name, value in fields.items()}


def _document_request(fields: Mapping[str, Any], data: Any) -> Request:
    if data is None:
        return payloads.json_body(fields)
    if isinstance(data, bytes) and data.startswith(b"PK"):
        return {"content": data, "params": _query_parameters(fields)}
    if isinstance(data, bytes):
        data = _parse_json(data)
    document = payloads.document_of(data if isinstance(data, Mapping) or hasattr(data, "to_dict") else {"x": data})
    is_whole_graph = not document.keys().isdisjoint(EDGE_FIELDS)
    if not is_whole_graph:
        document = {name: document[name] for name in READINGS if name in document}
    if (query := _query(fields)) and (body := payloads.npz_body(document)):
        return body | {"params": query}
    return payloads.json_body({**fields, **({"graph": document} if is_whole_graph else document)})


def _parse_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The file is not valid JSON ({error}). Correct it.") from None
