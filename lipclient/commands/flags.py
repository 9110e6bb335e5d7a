"""Flags from the declared options, and their text as values."""

import inspect
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperCommand

from lipclient.commands.output import remark

Command = Callable[..., None]

_NODES = ("a whole number is a position, and text is an id", "ids, or positions where there are no ids")
_PLAIN = {int: "INTEGER", float: "NUMBER", str: "TEXT", Sequence: "A,B,…", Mapping: "NAME=A,…"}


class Sectioned(TyperCommand):
    """Plain help, with the flags under headings. Drawing it with rich would double the time of `--help`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
            sections[title] += filter(None, [parameter.get_help_record(ctx)])
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def with_flags(
    into: str,
    declared: type,
    panel: str,
    *,
    spelt: Mapping[str, Sequence[str]] = {},
    skip: Sequence[str] = (),
    last_wins: bool = True,
) -> Callable[[Command], Command]:
    """Gives a command a flag for each key of a TypedDict. Those that are set arrive as the dict `into`.

    A repeated flag adds up where its values are by name. Otherwise the last one counts, with a note; or without
    `last_wins`, for flags that decide a verdict, it is an error.
    """
    hints = {name: get_args(hint) for name, hint in declared.__annotations__.items() if name not in skip}
    names = {name: spelt.get(name, [flag(name)]) for name in hints}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            texts = {name: arguments.pop(f"{into}_{name}") for name in hints}
            given = {
                name: _joined(text, hints[name][0], names[name][0], last_wins=last_wins)
                for name, text in texts.items()
                if text not in (None, [], ())
            }
            command(**arguments, **{into: given})

        own = [one for one in inspect.signature(command).parameters.values() if one.name != into]
        added = [_parameter(f"{into}_{name}", names[name], *hint, panel=panel) for name, hint in hints.items()]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return run

    return decorate


def _parameter(name: str, names: Sequence[str], kind: Any, meaning: str, *, panel: str) -> inspect.Parameter:
    choices = [choice for choice in _choices(kind) if choice is not NoneType]
    words = ", ".join(word for choice in choices if get_origin(choice) is Literal for word in get_args(choice))
    shapes = [_PLAIN[shape] for choice in choices if (shape := get_origin(choice) or choice) in _PLAIN]
    if choices == [bool]:
        names = [f"{names[0]}/--no-{names[0][2:]}"]
    meaning = meaning.replace("`", "").replace(*_NODES) + (f" Words: {words}." if words else "")
    shape = shapes[0] if shapes else "WORD" if words else None
    option = typer.Option(*names, help=meaning, metavar=shape, rich_help_panel=panel, show_default=False)
    annotation = Annotated[bool | None, option] if choices == [bool] else Annotated[list[str] | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _choices(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _joined(texts: Sequence[str] | bool, kind: Any, name: str, *, last_wins: bool) -> Any:
    """The value of a flag that may have been given more than once."""
    if isinstance(texts, bool):
        return texts
    values = [_value(text, kind, name) for text in texts]
    if all(value == values[-1] for value in values):
        return values[-1]
    if all(isinstance(value, dict) for value in values):
        merged = {key: entry for value in values for key, entry in value.items()}
        if len(merged) == sum(map(len, values)):
            return merged
    if not last_wins:
        remedy = "Give it once, with commas between several values."
        raise typer.BadParameter(f"It is given {len(texts)} times: {list(texts)}. {remedy}", param_hint=name)
    remark(f"Note: {name} is given {len(texts)} times, and only the last counts: {texts[-1]}.")
    return values[-1]


def _value(text: str, kind: Any, name: str) -> Any:
    try:
        return parse(text, kind)
    except _RepeatedNameError as error:
        raise typer.BadParameter(f"It names {error} twice. Give each name once.", param_hint=name) from None
    except ValueError:
        raise typer.BadParameter(f"It is {text!r}, but must be {_examples(kind)}.", param_hint=name) from None


class _RepeatedNameError(Exception):
    """Not a ValueError, which would only make the parser try the text as another type."""


def _by_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise _RepeatedNameError(repr(name))
    return values


def _examples(kind: Any) -> str:
    words = {int: "a whole number", float: "a number", Sequence: "numbers with commas", Mapping: "NAME=VALUE pairs"}
    found = [
        ", ".join(get_args(one)) if get_origin(one) is Literal else words.get(get_origin(one) or one)
        for one in _choices(kind)
    ]
    return " or ".join(dict.fromkeys(filter(None, found)))


def parse(text: str, kind: Any) -> Any:
    """The first of a type's choices that the text fits. A list has commas, a pair a colon, and JSON is as it is."""
    text = text.strip()
    choices = _choices(kind)
    if text.startswith(('"', "[", "{")):
        with suppress(ValueError):
            return json.loads(text, object_pairs_hook=_by_name)
    if NoneType in choices and text.lower() in ("null", "none"):
        return None
    if bool in choices and text.lower() in ("true", "false"):
        return text.lower() == "true"
    for choice in choices:
        with suppress(ValueError):
            return _parse_one(text, choice)
    raise ValueError(text)


def _parse_one(text: str, kind: Any) -> Any:
    origin = get_origin(kind)
    inner = get_args(kind)
    if kind is str or (origin is Literal and text in inner):
        return text
    if kind is int and re.fullmatch(r"0|-?[1-9][0-9]*", text):
        return int(text)
    if kind is float and math.isfinite(number := float(text)):
        return number
    if origin is Sequence and not text:
        return []
    if origin is Sequence:
        words = str in _choices(inner[0])
        items = re.findall(r'\s*"[^"]*"\s*|[^,]+', text) if words else text.split("," if "," in text else ":")
        if items != [text] or all(get_origin(choice) is not Sequence for choice in _choices(inner[0])):
            return [parse(item, inner[0]) for item in items]
    if origin is Mapping:
        pairs = (pair.rsplit("=", 1) for pair in text.split(","))
        return _by_name([(name.strip(), parse(value, inner[1])) for name, value in pairs])
    raise ValueError(text)
