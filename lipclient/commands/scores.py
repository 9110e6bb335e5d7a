"""The tables of an evaluation's result."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands.output import columns_of, emit, print_err
from lipclient.commands.summaries import wrapped

if TYPE_CHECKING:
    from lipclient import EvaluationResult, Job
    from lipclient.answers import Scores

GROUPINGS = ("step", "target", "node", "hour")

By = Annotated[
    str | None, typer.Option(metavar="WORD", help=f"Give each model a row for each one of: {', '.join(GROUPINGS)}.")
]


def check_grouping(by: str | None) -> None:
    if by not in (None, *GROUPINGS):
        raise typer.BadParameter(f"It is {by!r}, but must be one of {', '.join(GROUPINGS)}.", param_hint="--by")


def report_evaluation(
    job: "Job", result: "EvaluationResult", by: str | None, *, json: bool, csv: bool, output: Path | None
) -> None:
    rows: list[dict[str, Any]] = []
    for scores in (*result.models, *result.baselines.values()):
        rows += _rows(scores, by, result.task)
        if scores.branches is not None:
            rows += ({"model": scores.name, "target": "mva"} | row for row in _rows(scores.branches, by, result.task))
    columns = {name: cells for name, cells in columns_of(rows).items() if any(cell is not None for cell in cells)}
    if by == "hour" and "hour" not in columns:
        print_err("Note: The data has no timestamps, so there are no scores by hour.")
    emit(columns, job, json=json, csv=csv, output=output)
    if not (json or csv or output):
        print_err("", *wrapped(*_legend(result, columns)))


def _rows(scores: "Scores", by: str | None, task: str) -> Iterator[dict[str, Any]]:
    name = {"model": scores.name}
    outputs = scores.metrics.get("per_output") or []
    groups = {"node": scores.per_node, "hour": scores.per_hour}.get(by or "")
    if groups:
        for group in groups:
            yield from (name | row for row in _by_target(group))
    elif by in ("step", "target") and outputs:
        yield from (name | {by: row.pop("target")} | row for row in _by_target({"per_output": outputs}))
    else:
        shown = {
            key: value
            for key, value in scores.metrics.items()
            if key not in ("nodes", "graphs", "branches", "snapshots")
        }
        if task == "forecast" or len(outputs) < 2:
            shown.pop("per_output", None)
        totals = {"seen": scores.seen, **(scores.alarms or {}), "decided": (scores.verdicts or {}).get("decided")}
        yield from (name | row | totals for row in _by_target(shown | {"coverage": scores.coverage}))


def _by_target(figures: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Targets may differ in their units, so figures that have them apart give a row for each."""
    if "per_output" not in figures:
        yield figures
        return
    group = {key: figures[key] for key in ("node", "hour") if key in figures}
    for position, output in enumerate(figures["per_output"]):
        own = {key: value for key, value in output.items() if key != "name"}
        yield group | {"target": output["name"] or position} | own


def _legend(result: "EvaluationResult", columns: dict[str, Any]) -> Iterator[str]:
    if result.start != result.end:
        yield f"The labels run from {result.start} to {result.end}."
    meanings = {
        "mape": "the mean error in percent of the true value.",
        "coverage": f"the share of labels inside the statistical band, which aims at {result.nominal_coverage}.",
        "seen": "the share of these labels that it was trained or validated on.",
        "hits": "both broke a limit. At misses only the truth did, and at false_alarms only the prediction.",
        "decided": "the share of verdicts that were not undecided.",
    }
    yield from (f"{name}: {meaning}" for name, meaning in meanings.items() if name in columns)
    if "target" in columns and columns.keys() & {"hits", "decided"}:
        yield "The alarms and verdicts of a node's targets are counted together."
