"""`lipserve contingencies`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lipclient.commands.datasets import READER_SECTION
from lipclient.commands.flags import parse, with_flags
from lipclient.commands.jobs import MAX_ROWS, report
from lipclient.commands.limits import QUESTION_SECTION, LimitTable, limit_fields, with_limit_flags
from lipclient.commands.output import AsCsv, AsJson, Output, check_format, print_err
from lipclient.commands.remote import CHECK_FAILED, ModelName, Timeout, Url, Wait, connected, follow
from lipclient.errors import InputError
from lipclient.options import ContingencyOptions, ReaderOptions

_LISTED = typer.Option(
    "--contingencies",
    help="n-1, the default, or a list in which + joins the branches of one contingency: 17,23,17+23.",
    metavar="A,B+C,…",
    rich_help_panel=QUESTION_SECTION,
    show_default=False,
)
_CHECK = typer.Option("--check", help="Exit 7 unless every row is secure and proven.")
_ALLOW_ISLANDED = typer.Option("--allow-islanded", help="With --check, pass over the outages that split the grid.")
_TOP = typer.Option(min=1, help="The most rows on the terminal. CSV and JSON have them all.")


@with_flags("reader", ReaderOptions, READER_SECTION, last_wins=False)
@with_flags(
    "options", ContingencyOptions, QUESTION_SECTION, skip=["contingencies", "tolerance", "limits"], last_wins=False
)
@with_limit_flags
def contingencies(
    model: ModelName,
    readings: Annotated[
        str | None, typer.Argument(help="A schedule (CSV, Parquet, npz) or a data set's id. Else, the case's own.")
    ] = None,
    *,
    grid: Annotated[Path | None, typer.Option(help="The same case with another schedule.")] = None,
    listed: Annotated[list[str] | None, _LISTED] = None,
    tolerance: dict[str, Any],
    limits: dict[str, Any],
    options: dict[str, Any],
    reader: dict[str, Any],
    limit_table: LimitTable = None,
    check: Annotated[bool, _CHECK] = False,
    allow_islanded: Annotated[bool, _ALLOW_ISLANDED] = False,
    top: Annotated[int, _TOP] = MAX_ROWS,
    wait: Wait = True,
    timeout: Timeout = None,
    output: Output = None,
    json: AsJson = False,
    csv: AsCsv = False,
    url: Url = None,
) -> None:
    """Prove whether a grid's voltages and line loadings stay within limits if a branch trips.

    For example: lipserve contingencies grid schedule.csv --relative p_mw=0.02,q_mvar=0.02 --check
    """
    if "reliable" in tolerance:
        tolerance["reliable"] = list(map(str, tolerance["reliable"]))
    options |= limit_fields(tolerance, limits, limit_table)
    with connected(url) as client:
        check_format(json, csv, output)
        if not wait and (check or csv or output):
            raise InputError("--check, --csv and --output need the result. Leave --no-wait out.")
        if listed:
            options["contingencies"] = _read_contingencies(listed)
        job = client.start_contingencies(model, readings, grid=grid, reader=reader, **options)  # type: ignore[arg-type]
        print_err(f"Screening in the job {job.id}.")
        job = follow(client, job, timeout) if wait else job
        report(job, json=json, csv=csv, output=output, top=top)
    if check:
        _check(job.result, allow_islanded=allow_islanded)


def _read_contingencies(texts: list[str]) -> Any:
    """A flag that is repeated adds to the list. The server checks JSON, and reports what is wrong with it."""
    if len(texts) == 1 and (texts[0].lower() == "n-1" or texts[0].lstrip().startswith("[")):
        return "n-1" if texts[0].lower() == "n-1" else parse(texts[0], str)
    return [[branch.strip() for branch in joined.split("+")] for text in texts for joined in text.split(",")]


def _check(result: Any, *, allow_islanded: bool) -> None:
    passing = ("secure", "islanded") if allow_islanded else ("secure",)
    if failing := [row for row in result.rows if not (row.status in passing and row.proven)]:
        hint = "" if result.prove else " With --no-prove, none can be."
        if all(row.status == "islanded" for row in failing):
            hint = " Those split the grid. To pass over them, add --allow-islanded."
        print_err(f"lipserve: {len(failing)} of {len(result.rows)} rows are not proven secure.{hint}")
        raise typer.Exit(CHECK_FAILED)
