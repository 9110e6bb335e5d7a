"""`lipserve predict`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands import grids
from lipclient.commands.datasets import READER_SECTION
from lipclient.commands.flags import with_flags
from lipclient.commands.limits import QUESTION_SECTION, LimitTable, limit_fields, with_limit_flags
from lipclient.commands.output import (
    AsCsv,
    AsJson,
    Output,
    check_format,
    emit,
    format_number,
    print_err,
    print_out,
    table,
)
from lipclient.commands.remote import CHECK_FAILED, UNFAMILIAR, ModelName, Url, by_id_or_position, connected, warn
from lipclient.commands.summaries import wrapped
from lipclient.errors import InputError
from lipclient.options import Question, ReaderOptions

if TYPE_CHECKING:
    from lipclient import Prediction

_VERDICTS = {
    "within": "the prediction meets the limits, whatever the errors within the tolerance",
    "outside": "it breaks them, whatever the errors",
    "stable": "no error within the tolerance changes the class",
    "undecided": "not proven either way",
}

_CHECK = typer.Option(
    "--check", help="Exit 7 unless every verdict is within or stable, and else 8 if the input is unfamiliar."
)
_ALLOW_UNFAMILIAR = typer.Option("--allow-unfamiliar", help="With --check, exit 0 for unfamiliar input too.")
_BRANCHES = typer.Option(
    "--branches", help="For a power_flow model: give the table of branches, and not that of buses."
)


@with_flags("reader", ReaderOptions, READER_SECTION, last_wins=False)
@with_flags("options", Question, QUESTION_SECTION, skip=["tolerance", "limits"], last_wins=False)
@with_limit_flags
def predict(
    model: ModelName,
    data: Annotated[
        str | None,
        typer.Argument(help="New readings (CSV, Parquet, npz), a graph, or a data set's id. Else, the training data."),
    ] = None,
    *,
    edges: Annotated[Path | None, typer.Option(help="Other edges than those that the model was trained on.")] = None,
    grid: Annotated[Path | None, typer.Option(help="Or another MATPOWER case or pandapower file.")] = None,
    tolerance: dict[str, Any],
    limits: dict[str, Any],
    options: dict[str, Any],
    reader: dict[str, Any],
    limit_table: LimitTable = None,
    branches: Annotated[bool, _BRANCHES] = False,
    check: Annotated[bool, _CHECK] = False,
    allow_unfamiliar: Annotated[bool, _ALLOW_UNFAMILIAR] = False,
    output: Output = None,
    json: AsJson = False,
    csv: AsCsv = False,
    url: Url = None,
) -> None:
    """Predict, with proven intervals and verdicts.

    For example: lipserve predict roads last-hour.csv --tolerance 2 --min 35
    """
    options |= limit_fields(tolerance, limits, limit_table)
    with connected(url) as client:
        check_format(json, csv, output)

        def send(reliable: list[int | str] | None, **asked: Any) -> "Prediction":
            asked |= {} if reliable is None else {"tolerance": tolerance | {"reliable": reliable}}
            return client.predict(model, data, edges=edges, grid=grid, reader=reader, **asked)  # type: ignore[arg-type]

        prediction = by_id_or_position(send, options | {"reliable": tolerance.get("reliable")}, "nodes", "reliable")
        if check and not (prediction.judged.any() or grids.has_ratings(prediction)):
            raise InputError(
                "--check needs verdicts, and no row has one. Add --tolerance, and for numbers --min, --max or --limits."
            )
        warn(prediction.warnings)
        document = grids.with_api_names(
            {name: value for name, value in vars(prediction).items() if name != "positions"}
        )
        for_terminal = not (json or csv or output)
        if branches:
            columns = grids.terminal_branches(prediction) if for_terminal else prediction.branch_columns()
        else:
            columns = _terminal_columns(prediction) if for_terminal else prediction.columns()
        emit(columns, document, json=json, csv=csv, output=output)
        if for_terminal and prediction.branches and not branches:
            print_out("", *table(grids.terminal_branches(prediction)).splitlines())
    if for_terminal:
        print_err("", *wrapped(*_legend(prediction)))
    if prediction.branches:
        print_err(*wrapped(*grids.prediction_legend(prediction)))
    if check and prediction.verdict is not None and not set(prediction.verdict.flat) <= {"within", "stable"}:
        raise typer.Exit(CHECK_FAILED)
    if check and prediction.branches and not grids.passes(prediction):
        raise typer.Exit(CHECK_FAILED)
    if check and _unfamiliar_snapshots(prediction) and not allow_unfamiliar:
        print_err("lipserve: The input is unlike the training data. To pass it all the same, add --allow-unfamiliar.")
        raise typer.Exit(UNFAMILIAR)


def _unfamiliar_snapshots(prediction: "Prediction") -> int:
    flags = prediction.unfamiliar
    return int(flags or 0) if flags is None or isinstance(flags, bool) else int(flags.sum())


def _terminal_columns(prediction: "Prediction") -> dict[str, list[Any]]:
    """The table for a terminal, where the statistical band is merged into one column to save width."""
    columns = prediction.columns()
    if prediction.statistical:
        ends = zip(columns.pop("statistical_lower"), columns.pop("statistical_upper"), strict=True)
        columns["statistical"] = [
            f"{format_number(low, 'lower', 4)} to {format_number(high, 'upper', 4)}" for low, high in ends
        ]
        columns.pop("statistical_verdict", None)
    if prediction.limits:
        for name in columns.keys() & {"verdict", "physical_verdict"}:
            verdicts = zip(columns[name], prediction.judged.flat, strict=True)
            columns[name] = [verdict if has_limit else "no limit" for verdict, has_limit in verdicts]
        for side in ("min", "max"):
            # A limit that is the same in every row is the one on the command line.
            if len(set(columns[side])) < 2:
                del columns[side]
    return columns


def _legend(prediction: "Prediction") -> Iterator[str]:
    if prediction.classes and prediction.lipschitz_bound is not None:
        yield "radius: proven. Errors of a smaller total size (root of the sum of squares) cannot change the class."
    elif prediction.lower is not None:
        yield "lower, upper: proven. No errors within the tolerance take the model's prediction outside them."
    elif prediction.lipschitz_bound is not None:
        yield "For a proven interval, say how far off each reading may be, as in --tolerance 2."
    if prediction.verdict is not None:
        counts = Counter(prediction.verdict[prediction.judged])
        yield from (
            f"{verdict} ({counts[verdict]}): {meaning}." for verdict, meaning in _VERDICTS.items() if counts[verdict]
        )
        if without_limit := prediction.verdict.size - counts.total():
            yield f"no limit ({without_limit}): not judged."
    if _unfamiliar_snapshots(prediction):
        yield (
            "unfamiliar: the input is unlike the training data, so the model may be far from the truth, whatever its "
            "verdict. The notes give the likely cause."
        )
    if prediction.filled is not None and prediction.filled.any():
        yield f"filled ({prediction.filled.sum()}): the sensor's latest reading was missing, and was filled in."
    if prediction.suspects:
        listed = ", ".join(map(str, prediction.suspects))
        yield f"suspect: the readings of {listed} disagree with what the other sensors say."
    if band := prediction.statistical:
        yield (
            f"statistical: not proven. It adds the model's own error, and should hold {band.coverage:.0%} of the true "
            "values, on average."
        )
    if prediction.explain:
        yield "matter_most: the nodes whose errors can do the most, worst first."
