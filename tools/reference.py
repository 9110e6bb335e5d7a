"""Regenerates the OpenAPI document, the options page and the client's types. Run `python -m tools.reference`."""

import json
from dataclasses import MISSING, fields
from pathlib import Path

from lipcore import AttackOptions, Options
from lipcore.inference.tolerance import Tolerance
from lipcore.options.feed import FeedOptions
from lipcore.options.files import FileOptions
from lipcore.options.validation import BaseOptions, allowed_values
from lipcore.pyg.description import Description
from service.app import create_app
from service.http.fields import (
    ATTACK,
    CONTINGENCIES,
    EVALUATE,
    FEED,
    GRAPH,
    IMPORT,
    NEW_FILES,
    POLL,
    PREDICT,
    TRAIN,
    Form,
)
from tools.client_types import client_types
from worker.config.settings import Settings


def _table(*rows: tuple[str, ...]) -> str:
    header, *rest = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rest))


def _fields(form: Form) -> str:
    rows = [(f"`{name}`", field.description) for name, field in form.items() if not field.option]
    return _table(("Field", "Meaning"), *rows)


def _default_cell(default: object) -> str:
    if default is MISSING:
        return "required"
    return "" if default in (None, "") else f"`{default}`"


def _options(kind: type[BaseOptions]) -> str:
    descriptions = kind.descriptions()
    rows = []
    for option in fields(kind):
        values = allowed_values(kind.validators()[option.name].schema()).removesuffix(", or null")
        rows.append((f"`{option.name}`", values, _default_cell(option.default), descriptions[option.name]))
    return _table(("Option", "Values", "Default", "Meaning"), *rows)


def reference_page() -> str:
    settings = [
        (f"`LIPSERVE_{name.upper()}`", _default_cell(field.default), field.description or "")
        for name, field in Settings.model_fields.items()
    ]
    sections = {
        "Graphs": _fields(GRAPH),
        "Files": "The file fields of a form for `POST /datasets` or `POST /predict`, which alone takes `readings`. "
        "Its other fields are the reader options below.\n\n" + _fields(NEW_FILES),
        "Reader options": _options(FileOptions),
        "POST /train": "These fields, and the training options below.\n\n" + _fields(TRAIN),
        "Training options": _options(Options),
        "POST /predict": _fields(PREDICT),
        "Tolerance": _options(Tolerance),
        "POST /attack": "These fields, and the attack options below.\n\n" + _fields(ATTACK),
        "Attack options": _options(AttackOptions),
        "POST /contingencies": _fields(CONTINGENCIES),
        "POST /evaluate": _fields(EVALUATE),
        "PUT /feeds/{name}": f"{_fields(FEED)}\n\n{_options(FeedOptions)}",
        "A poll": _fields(POLL),
        "POST /models": _fields(IMPORT),
        "Descriptions": _options(Description),
        "Settings": _table(("Variable", "Default", "Meaning"), *settings),
    }
    head = "# Fields, options and settings\n\n<!-- Written by `python -m tools.reference`. -->\n"
    return head + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())


if __name__ == "__main__":
    Path("openapi/openapi.json").write_text(json.dumps(create_app().openapi(), indent=2, ensure_ascii=False) + "\n")
    Path("docs/reference/options.md").write_text(reference_page())
    Path("lipclient/options.py").write_text(client_types())
