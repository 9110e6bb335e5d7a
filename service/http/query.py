"""Checks and parses a query string."""

import json
import re
from collections.abc import Collection
from typing import Any

from starlette.datastructures import QueryParams

from lipcore import InputError
from lipcore.errors import show, unknown_name
from service.http.parsing import parse_json


def check_query(query: QueryParams, known: Collection[str], *, lists: Collection[str] = ()) -> None:
    """Refuse unknown query parameters, and conflicting repeats of any that is not in `lists`."""
    for name in query:
        if not known:
            raise InputError(f"This route takes no query parameters, but got {show(name)}. Options go in the body.")
        if name not in known:
            raise unknown_name("query parameter", name, known)
        if name not in lists and len(set(values := query.getlist(name))) > 1:
            raise InputError(f"{name} is in the query string {len(values)} times: {show(values)}. Give it once.")


def read_query_nodes(values: list[str]) -> list[int | str]:
    """Parse a list such as `0,17,north`. Bare digits are a position, and anything in double quotes is an id."""
    nodes: list[int | str] = []
    for value in values:
        parsed = read_query_value(value)
        if isinstance(parsed, list) and parsed and all(type(node) in (int, str) for node in parsed):
            nodes += parsed
            continue
        listed = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        for item in re.findall(r'"[^"]*"|[^,\s][^,]*', listed):
            bare = item.strip()
            nodes.append(int(bare) if re.fullmatch(r"-?[0-9]{1,18}", bare) else bare.strip('"'))
        if not nodes:
            raise InputError(f"nodes is {show(value)}, but must list positions or ids, such as nodes=0,17.")
    return nodes


def read_query_branches(text: str) -> Any:
    """Parse a JSON list, or a list such as `17,line 3`. Bare digits are an id, since a branch has no position."""
    if text.lstrip().startswith(("[", "null")):
        return read_query_value(text)
    return [name.strip().strip('"') for name in text.split(",")]


def read_query_value(text: str | None) -> Any:
    """Parse the text as JSON. If it is not JSON, return it unchanged for the field's validator to check."""
    if text is None:
        return None
    try:
        content = (text.lower() if text in ("True", "False") else text).encode()
        return parse_json(content, f"The parameter {show(text)}", lenient=False)
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        return text
