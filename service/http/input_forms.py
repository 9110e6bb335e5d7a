"""Requests that carry readings: JSON, or an npz or a form with the other fields in the query string."""

from dataclasses import replace
from typing import Any

from fastapi import Request

from lipcore import InputError
from lipcore.errors import show
from service.http.bodies import FORM, Body
from service.http.fields import EDGE_FIELDS, READINGS, Form, read_form
from service.http.query import check_query, read_query_branches, read_query_nodes, read_query_value
from service.http.uploads import Upload

_TEXT = "For an npz or a form."
_JSON = "For an npz or a form: the field of this name, as JSON."
_DESCRIPTIONS = {
    **dict.fromkeys(("model", "dataset", "snapshot"), _TEXT),
    "nodes": 'For an npz or a form: `0,17,"north"`. Bare digits are a position.',
    "outages": "For an npz or a form: `17,23`, or a JSON list.",
}


class InputForm:
    """It reads the query string itself: FastAPI's parameters would take as long as a small prediction."""

    def __init__(self, fields: Form) -> None:
        self._fields = fields
        self._query = [name for name in fields if name not in ("graph", *READINGS)]

    @property
    def openapi(self) -> dict[str, Any]:
        """For a route's `openapi_extra`."""
        return {"parameters": [_parameter(name, _DESCRIPTIONS.get(name, _JSON)) for name in self._query]}

    def read_query(self, request: Request) -> dict[str, Any]:
        if not request.scope["query_string"]:
            return {}
        check_query(texts := request.query_params, self._query, lists=("nodes",))
        query = {name: text if name in ("model", "dataset") else read_query_value(text) for name, text in texts.items()}
        if "nodes" in texts:
            query["nodes"] = read_query_nodes(texts.getlist("nodes"))
        if "outages" in texts:
            query["outages"] = read_query_branches(texts["outages"])
        return {name: value for name, value in query.items() if value is not None}

    def read(self, body: Body, upload: Upload | None, query: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The checked fields of the body and the query string together, and warnings about the body."""
        if upload and "document" in upload.files:
            body = replace(body, content=upload.files["document"], media_type="")
        document: dict[str, Any] = {}
        warnings: tuple[str, ...] = ()
        if body.is_npz:
            arrays, warnings = body.arrays("future")
            future = {"future": arrays.pop("future")} if "future" in arrays else {}
            readings = {name: arrays[name] for name in READINGS if name in arrays}
            document = readings if "x" in arrays and arrays.keys().isdisjoint(EDGE_FIELDS) else {"graph": arrays}
            if document is readings and (unread := [name for name in arrays if name not in readings]):
                warnings += (f"The npz has no edges, so it is new readings, and {show(unread)} in it are not read.",)
            document |= future
        elif body.media_type != FORM and (body.content or not query):
            document = body.json_with_readings()
        for name in query:
            if document.get(name) is not None:
                raise InputError(f"{name} is both in the body and in the query string. Send it once.")
        form = read_form(self._fields, document | query)
        if "model" not in form:
            raise InputError("The request names no model. Add model; with an npz or a form, as ?model=NAME.")
        return form, warnings


def _parameter(name: str, description: str) -> dict[str, Any]:
    kind = {"type": "array", "items": {"type": "string"}} if name == "nodes" else {"type": "string"}
    schema = {"anyOf": [kind, {"type": "null"}], "description": description, "title": name.title()}
    return {"name": name, "in": "query", "required": False, "schema": schema, "description": description}
