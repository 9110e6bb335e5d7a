"""Generates flags from the TypedDicts in `lipclient.options`, and parses their text into typed values."""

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

from lipclient.commands.output import print_err

Command = Callable[..., None]

_NODE_HELP_FOR_FLAGS = ("a whole number is a position, and text is an id", "ids, or positions where there are no ids")
_METAVARS = {int: "INTEGER", float: "NUMBER", str: "TEXT", Sequence: "A,B,…", Mapping: "NAME=A,…"}
_TYPE_NAMES = {int: "a whole number", float: "a number", Sequence: "numbers with commas", Mapping: "NAME=VALUE pairs"}


class SectionedCommand(TyperCommand):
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
    aliases: Mapping[str, Sequence[str]] = {},
    skip: Sequence[str] = (),
    last_wins: bool = True,
) -> Callable[[Command], Command]:
    """Gives a command a flag for each key of a TypedDict. Those that are set arrive as the dict `into`.

    Repeats of `--missing-value`, and of a flag with NAME=VALUE pairs, are merged. For other flags the last value is
    used, with a note. Flags that decide a verdict set `last_wins=False`, which makes such a repeat an error.
    """
    hints = {name: get_args(hint) for name, hint in declared.__annotations__.items() if name not in skip}
    names = {name: aliases.get(name, [flag(name)]) for name in hints}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            texts = {name: arguments.pop(f"{into}_{name}") for name in hints}
            given = {
                name: _merge_repeats(text, hints[name][0], names[name][0], last_wins=last_wins)
                for name, text in texts.items()
                if text not in (None, [], ())
            }
            command(**arguments, **{into: given})

        explicit = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != into]
        added = [_parameter(f"{into}_{name}", names[name], *hint, panel=panel) for name, hint in hints.items()]
        run.__signature__ = inspect.Signature([*explicit, *added])  # type: ignore[attr-defined]
        return run

    return decorate


def _parameter(name: str, names: Sequence[str], value_type: Any, help_text: str, *, panel: str) -> inspect.Parameter:
    choices = [choice for choice in _choices(value_type) if choice is not NoneType]
    literals = ", ".join(word for choice in choices if get_origin(choice) is Literal for word in get_args(choice))
    metavars = [_METAVARS[origin] for choice in choices if (origin := get_origin(choice) or choice) in _METAVARS]
    if choices == [bool]:
        names = [f"{names[0]}/--no-{names[0][2:]}"]
    help_text = help_text.replace("`", "").replace(*_NODE_HELP_FOR_FLAGS) + (f" Words: {literals}." if literals else "")
    metavar = metavars[0] if metavars else "WORD" if literals else None
    option = typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel=panel, show_default=False)
    annotation = Annotated[bool | None, option] if choices == [bool] else Annotated[list[str] | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _choices(value_type: Any) -> tuple[Any, ...]:
    return get_args(value_type) if get_origin(value_type) in (Union, UnionType) else (value_type,)


def _merge_repeats(texts: Sequence[str] | bool, value_type: Any, name: str, *, last_wins: bool) -> Any:
    """The value of a flag that may have been given more than once."""
    if isinstance(texts, bool):
        return texts
    values = [_value(text, value_type, name) for text in texts]
    if all(value == values[-1] for value in values):
        return values[-1]
    if name == "--missing-value":
        return [marker for value in values for marker in (value if isinstance(value, list) else [value])]
    if all(isinstance(value, dict) for value in values):
        merged = {key: entry for value in values for key, entry in value.items()}
        if len(merged) == sum(map(len, values)):
            return merged
    if not last_wins:
        remedy = "Give it once, with commas between several values."
        raise typer.BadParameter(f"It is given {len(texts)} times: {list(texts)}. {remedy}", param_hint=name)
    print_err(f"Note: {name} is given {len(texts)} times, and only the last counts: {texts[-1]}.")
    return values[-1]


def _value(text: str, value_type: Any, name: str) -> Any:
    try:
        return parse(text, value_type)
    except _RepeatedNameError as error:
        raise typer.BadParameter(f"It names {error} twice. Give each name once.", param_hint=name) from None
    except ValueError:
        raise typer.BadParameter(
            f"It is {text!r}, but must be {_describe_type(value_type)}.", param_hint=name
        ) from None


class _RepeatedNameError(Exception):
    """Not a ValueError, which would only make the parser try the text as another type."""


def _unique_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise _RepeatedNameError(repr(name))
    return values


def _describe_type(value_type: Any) -> str:
    descriptions = [
        ", ".join(get_args(choice)) if get_origin(choice) is Literal else _TYPE_NAMES.get(get_origin(choice) or choice)
        for choice in _choices(value_type)
    ]
    return " or ".join(dict.fromkeys(filter(None, descriptions)))


def parse(text: str, value_type: Any) -> Any:
    """Parse text as JSON, or as the first member of a union that fits. A list has commas, and a pair has a colon."""
    text = text.strip()
    choices = _choices(value_type)
    if text.startswith(('"', "[", "{")):
        with suppress(ValueError):
            return json.loads(text, object_pairs_hook=_unique_names)
    if NoneType in choices and text.lower() in ("null", "none"):
        return None
    if bool in choices and text.lower() in ("true", "false"):
        return text.lower() == "true"
    for choice in choices:
        with suppress(ValueError):
            return _parse_one(text, choice)
    raise ValueError(text)


def _parse_one(text: str, value_type: Any) -> Any:
    origin = get_origin(value_type)
    inner = get_args(value_type)
    if value_type is str or (origin is Literal and text in inner):
        return text
    if value_type is int and re.fullmatch(r"0|-?[1-9][0-9]*", text):
        return int(text)
    if value_type is float and math.isfinite(number := float(text)):
        return number
    if origin is Sequence and not text:
        return []
    if origin is Sequence:
        has_text = str in _choices(inner[0])
        items = re.findall(r'\s*"[^"]*"\s*|[^,]+', text) if has_text else text.split("," if "," in text else ":")
        if items != [text] or all(get_origin(choice) is not Sequence for choice in _choices(inner[0])):
            return [parse(item, inner[0]) for item in items]
    if origin is Mapping:
        pairs = (pair.rsplit("=", 1) for pair in text.split(","))
        return _unique_names([(name.strip(), parse(value, inner[1])) for name, value in pairs])
    raise ValueError(text)
