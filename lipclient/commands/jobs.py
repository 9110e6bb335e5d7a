"""`lipserve train`, `attack` and `jobs`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands import grids, summaries
from lipclient.commands.datasets import (
    READER_SECTION,
    Edges,
    GraphArgument,
    Grid,
    Nodes,
    Series,
    graph_argument,
    upload_dataset,
)
from lipclient.commands.flags import with_flags
from lipclient.commands.listing import collection
from lipclient.commands.output import (
    AsCsv,
    AsJson,
    Output,
    check_format,
    columns_of,
    emit,
    format_number,
    print_err,
    show,
    table,
)
from lipclient.commands.remote import ModelName, Timeout, Url, Wait, by_id_or_position, connected, follow, warn
from lipclient.commands.scores import By, check_grouping, report_evaluation
from lipclient.options import AttackOptions, ReaderOptions, TrainOptions

if TYPE_CHECKING:
    from lipclient import Job

app = collection(
    "List, follow, cancel and delete jobs.",
    lambda client: client.jobs(),
    lambda job: (
        vars(job)
        | {
            "about": job.request.get("name")
            or job.request.get("model")
            or " ".join(job.request.get("names", ()))
            or None
        }
    ),
    "id kind status created about",
)

MAX_ROWS = 30
"""Of a contingency analysis, on the terminal."""

_Id = Annotated[str, typer.Argument(help="As in `lipserve jobs`.")]
_ALIASES = {"target": ["--forecast"], "lipschitz_bound": ["--lipschitz-bound", "--bound"]}
_PROMOTE = typer.Option("--promote/--no-promote", help="Make this version the current one.", show_default=False)
_PROMOTE_IF_BETTER = typer.Option(
    "--promote-if-better",
    help="Do so only if it answers the same requests as the current one, and scores better on labels that neither has "
    "seen.",
)


@with_flags("reader", ReaderOptions, READER_SECTION)
@with_flags("options", TrainOptions, "Training (chosen unless given)", aliases=_ALIASES, skip=["promote"])
def train(
    data: GraphArgument = None,
    *,
    series: Series = None,
    nodes: Nodes = None,
    edges: Edges = None,
    grid: Grid = None,
    reader: dict[str, Any],
    options: dict[str, Any],
    promote: Annotated[bool | None, _PROMOTE] = None,
    promote_if_better: Annotated[bool, _PROMOTE_IF_BETTER] = False,
    wait: Wait = True,
    timeout: Timeout = None,
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Train a certified model from files.

    For example: lipserve train --name roads --series speeds.csv --edges distances.csv

    Readings over time give a forecast. With --target, those columns are predicted from the others. A --grid alone
    gives a power_flow model.
    """
    files = {"series": series, "nodes": nodes, "edges": edges, "grid": grid}
    if promote_if_better and promote is not None:
        raise typer.BadParameter("It does not go with --promote or --no-promote.", param_hint="--promote-if-better")
    if promote_if_better or promote is not None:
        options["promote"] = "if_better" if promote_if_better else promote
    if "target" in reader and (options.get("task") == "forecast" or options.keys() & {"window", "horizon"}):
        options.setdefault("target", reader.pop("target"))
    with connected(url) as client:
        from lipclient.client import dataset_id

        source = graph_argument(data)
        notes: list[str] = []
        if reader or any(files.values()) or not (dataset_id(source) or (not source and "init" in options)):
            dataset = upload_dataset(client, source, files, reader)
            source = dataset.id
            notes = dataset.warnings
            print_err(*summaries.describe_dataset(dataset))
            warn(notes)
        job = client.start_training(source, **options)
        print_err(f"Training in the job {job.id}.")
        report(follow(client, job, timeout) if wait else job, json=json, already_warned=notes)


@with_flags("options", AttackOptions, "The attack")
def attack(
    model: ModelName,
    data: Annotated[str | None, typer.Argument(help="Other labelled data: an npz or JSON graph, or an id.")] = None,
    *,
    options: dict[str, Any],
    wait: Wait = True,
    timeout: Timeout = None,
    output: Output = None,
    json: AsJson = False,
    csv: AsCsv = False,
    url: Url = None,
) -> None:
    """Find how much harm errors of each size can do.

    It gives a proven limit, and what an attack reaches.

    For example: lipserve attack roads --norm linf --epsilons 1,2,5
    """
    with connected(url) as client:
        check_format(json, csv, output)
        job = by_id_or_position(partial(client.start_attack, model, data), options, "nodes", "attacked_nodes")
        print_err(f"Attacking in the job {job.id}.")
        report(follow(client, job, timeout) if wait else job, json=json, csv=csv, output=output)


def report(
    job: "Job",
    *,
    json: bool,
    csv: bool = False,
    output: Path | None = None,
    already_warned: list[str] | None = None,
    top: int = MAX_ROWS,
    by: str | None = None,
) -> None:
    """Print a job's result, or its id if it has none yet. The JSON form is always the whole job."""
    from lipclient import ContingencyResult, EvaluationResult, TrainingResult

    if (result := job.result) is None:
        return show(job, [job.id], json=json)
    warn(text for text in result.warnings if text not in (already_warned or ()))
    if isinstance(result, TrainingResult):
        return show(job, summaries.describe_model(result, result.model), json=json)
    if isinstance(result, ContingencyResult):
        rows = result.rows or []
        for_terminal = not (json or csv or output)
        emit(
            grids.terminal_rows(rows[:top]) if for_terminal else result.columns(),
            job,
            json=json,
            csv=csv,
            output=output,
        )
        if for_terminal and len(rows) > top:
            print_err(f"These are the worst {top} of {len(rows):,} rows. For all of them, use --csv or --output.")
        return print_err("", *summaries.wrapped(*grids.contingency_legend(result)))
    if isinstance(result, EvaluationResult):
        return report_evaluation(job, result, by, json=json, csv=csv, output=output)
    curve = columns_of(result.curve)
    del curve["certificate_seconds"]
    emit(curve, job, json=json, csv=csv, output=output)
    for position, target in enumerate(result.per_target or ()):
        title = f"{target.name or f'Target {position}'} alone, in its own unit. With no errors its rmse is"
        print_err("", f"{title} {format_number(target.clean['rmse'])}.", *table(columns_of(target.curve)).splitlines())
    if result.per_target:
        print_err("", "The first table and the figure below pool all targets, whatever their units.")
    clean = " and ".join(f"{name} is {format_number(score)}" for name, score in result.clean.items())
    if result.options.get("faulty"):
        return print_err(
            f"With no errors, the {clean}. epsilon counts broken sensors, and no choice of that many can pass the "
            "certified score. For the half-widths, each output faces its own worst sensors."
        )
    return print_err(f"With no errors, the {clean}. No errors of the size epsilon can pass the certified score.")


@app.command("show")
def show_job(job: _Id, json: AsJson = False, url: Url = None) -> None:
    """Say how a job stands, and give its result if it has one."""
    with connected(url) as client:
        record = client.job(job)
        if record.result:
            return report(record, json=json)
        detail = record.error or (record.progress and ", ".join(f"{name} {value}" for name, value in record.progress))
        return show(record, [f"The job {record.id}: {record.status}. {detail or ''}".strip()], json=json)


@app.command("wait")
def wait_for_job(
    job: _Id,
    timeout: Timeout = None,
    by: By = None,
    output: Output = None,
    json: AsJson = False,
    csv: AsCsv = False,
    url: Url = None,
) -> None:
    """Wait for a job's result. --csv and --output are for a result that is a table, and --by for an evaluation."""
    check_grouping(by)
    with connected(url) as client:
        check_format(json, csv, output)
        record = client.job(job)
        if record.kind == "train" and (csv or output):
            raise typer.BadParameter(f"The job {job} trains a model, so it has no table. Use --json.")
        if by and record.kind != "evaluate":
            raise typer.BadParameter(f"The job {job} is no evaluation, so it has no such scores.", param_hint="--by")
        report(follow(client, record, timeout), json=json, csv=csv, output=output, by=by)


@app.command()
def cancel(job: _Id, json: AsJson = False, url: Url = None) -> None:
    """Stop a job. It leaves no model."""
    with connected(url) as client:
        show(client.cancel(job), [f"Cancelled {job}."], json=json)


@app.command()
def delete(job: _Id, url: Url = None) -> None:
    """Forget a job that has ended. Its model stays."""
    with connected(url) as client:
        client.delete_job(job)
        print_err(f"Deleted {job}.")
