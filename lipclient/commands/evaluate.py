"""`lipserve evaluate`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands import summaries
from lipclient.commands.datasets import READER_SECTION, TABLES, Edges, Grid, Nodes, Series, upload_dataset
from lipclient.commands.flags import with_flags
from lipclient.commands.jobs import report
from lipclient.commands.limits import QUESTION_SECTION, LimitTable, limit_fields, with_limit_flags
from lipclient.commands.output import AsCsv, AsJson, Output, check_format, print_err
from lipclient.commands.remote import Timeout, Url, Wait, by_id_or_position, connected, follow, warn
from lipclient.commands.scores import By, check_grouping
from lipclient.errors import InputError, NotFoundError
from lipclient.options import EvaluationOptions, ReaderOptions
from lipclient.references import is_dataset_id

if TYPE_CHECKING:
    from lipclient import Client, Job

_Arguments = Annotated[
    list[str],
    typer.Argument(
        metavar="models... [data]",
        help="Each is an id, a name or name:version. The data is a table of readings, an npz or JSON graph, or a data "
        "set's id or name. By default it is the first model's own.",
    ),
]


@with_flags("reader", ReaderOptions, READER_SECTION, last_wins=False)
@with_flags("options", EvaluationOptions, QUESTION_SECTION, skip=["tolerance", "limits"], last_wins=False)
@with_limit_flags
def evaluate(
    arguments: _Arguments,
    *,
    dataset: Annotated[str | None, typer.Option(help="The data, if it is not the last argument.")] = None,
    series: Series = None,
    nodes: Nodes = None,
    edges: Edges = None,
    grid: Grid = None,
    tolerance: dict[str, Any],
    limits: dict[str, Any],
    options: dict[str, Any],
    reader: dict[str, Any],
    limit_table: LimitTable = None,
    by: By = None,
    wait: Wait = True,
    timeout: Timeout = None,
    output: Output = None,
    json: AsJson = False,
    csv: AsCsv = False,
    url: Url = None,
) -> None:
    """Score models and simple baselines on the same labels.

    For example: lipserve evaluate roads:1 roads:2 last-week.csv --min 35
    """
    check_grouping(by)
    with connected(url) as client:
        check_format(json, csv, output)
        models = list(arguments)
        if dataset is None and len(models) > 1 and _is_data(client, models[-1]):
            dataset = models.pop()
        files = {"series": series, "nodes": nodes, "edges": edges, "grid": grid}
        stored = _stored(client, models[0], dataset, files, reader)

        def start(reliable: list[int | str] | None) -> "Job":
            errors = tolerance if reliable is None else tolerance | {"reliable": reliable}
            return client.start_evaluation(models, stored, **options | limit_fields(errors, limits, limit_table))

        job = by_id_or_position(start, {"reliable": tolerance.get("reliable")}, "reliable")
        print_err(f"Evaluating in the job {job.id}.")
        report(follow(client, job, timeout) if wait else job, json=json, csv=csv, output=output, by=by)


def _is_data(client: "Client", argument: str) -> bool:
    """A name means a model, unless only a data set has it."""
    path = Path(argument)
    if is_dataset_id(argument) or path.is_file() or path.suffix.lower() in (*TABLES, ".npz", ".json"):
        return True
    with suppress(NotFoundError):
        client.model(argument)
        return False
    return any(dataset.name == argument for dataset in client.datasets())


def _stored(client: "Client", model: str, data: str | None, files: dict[str, Any], reader: dict[str, Any]) -> str:
    """The id of the data. Tables are read as the model's own were."""
    from lipclient.client import dataset_id

    has_files = bool(reader) or any(files.values())
    if data and dataset_id(data) and not has_files:
        return data
    record = client.model(model)
    if not data and not has_files:
        if record.dataset is None:
            raise InputError(f"{model} has no data set of its own. Give the data after the models.")
        return record.dataset
    own = client.dataset(record.dataset) if record.dataset else None
    is_series = record.options.get("task") == "power_flow" or bool(own and own.snapshots > 1)
    if data and Path(data).suffix.lower() in TABLES and not (files["series"] or files["nodes"]):
        files = files | ({"series": [Path(data)]} if is_series else {"nodes": Path(data)})
        data = None
    if not data and own and own.target_names and record.options.get("task") == "node_regression":
        reader = {"target": own.target_names} | reader
    uploaded = upload_dataset(client, data, files, reader if data else reader | {"like": record.id})
    print_err(*summaries.describe_dataset(uploaded))
    has_edges = uploaded.edges > 0
    warn(text for text in uploaded.warnings if has_edges or "have no neighbour" not in text)
    return uploaded.id
