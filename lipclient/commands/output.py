"""Tables, CSV and JSON. Results go to standard output, and messages to standard error."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from lipclient.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV, with every digit.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write a CSV file, or JSON if it ends in .json.")]

Columns = Mapping[str, Sequence[Any]]

_ROUNDING = {
    **dict.fromkeys(("lower", "radius", "probabilistic_radius", "statistical_lower"), ROUND_FLOOR),
    **dict.fromkeys(("certified_accuracy", "probabilistic_accuracy"), ROUND_FLOOR),
    **dict.fromkeys(("physical_lower", "margin"), ROUND_FLOOR),
    "physical_upper": ROUND_CEILING,
    **dict.fromkeys(("upper", "statistical_upper", "lipschitz_bound", "certified_rmse"), ROUND_CEILING),
}
"""Proven bounds are rounded outward, so that the printed value still holds."""

_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\r\n]|[\s\0]*[=+\-@＝＋－＠]")


def format_number(value: float, name: str = "", digits: int = 5) -> str:
    """Round to `digits` significant digits. The field's `name` decides the direction."""
    rounded = Context(digits, _ROUNDING.get(name, ROUND_HALF_EVEN)).create_decimal(Decimal(repr(value)))
    return f"{rounded:{'f' if -7 < rounded.adjusted() < 9 else 'e'}}"


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot send commands to the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def print_out(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))


def print_err(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line), err=True)


def columns_of(rows: Iterable[Mapping[str, Any]], *names: str) -> dict[str, list[Any]]:
    records = list(rows)
    headers = names or dict.fromkeys(name for row in records for name in row)
    return {name: [row.get(name) for row in records] for name in headers}


def table(columns: Columns) -> str:
    aligned = []
    for name, values in columns.items():
        cells = [name, *(_cell(value, name) for value in values)]
        width = max(map(len, cells))
        numeric = any(type(value) in (int, float) for value in values)
        aligned.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*aligned, strict=True))


def _cell(value: Any, name: str) -> str:
    return "-" if value is None else format_number(value, name) if isinstance(value, float) else printable(str(value))


def as_csv(columns: Columns) -> str:
    """Text is quoted, and an apostrophe goes before any that a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in (list(columns), *zip(*columns.values(), strict=True))
    )
    return text.getvalue()


def as_json(document: Any) -> str:
    import orjson

    def plain(value: Any) -> Any:
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else value.tolist()

    return orjson.dumps(document, plain, orjson.OPT_APPEND_NEWLINE).decode()


def check_format(json: bool, csv: bool, output: Path | None = None) -> None:
    """Validate the output flags. Commands call this first, so that a mistake does not waste a long job."""
    if json and csv:
        raise InputError("--json and --csv are both given. Choose one.")
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"--output is {output}, but must be a file in a folder that exists.")


def emit(columns: Columns, document: Any, *, json: bool, csv: bool = False, output: Path | None = None) -> None:
    check_format(json, csv, output)
    json = json or bool(output and not csv and output.suffix.lower() == ".json")
    text = as_json(document) if json else as_csv(columns) if csv or output else table(columns)
    if output:
        # Without a byte order mark, a spreadsheet reads UTF-8 as another encoding.
        output.write_text(text, "utf-8" if json or text.isascii() else "utf-8-sig")
        print_err(f"Wrote {output}.")
    else:
        typer.echo(text, nl=False, color=True)


def show(document: Any, lines: Iterable[str], *, json: bool) -> None:
    if json:
        typer.echo(as_json(document), nl=False)
    else:
        print_out(*lines)
