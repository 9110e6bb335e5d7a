"""`lipserve models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands import summaries
from lipclient.commands.listing import collection
from lipclient.commands.output import AsCsv, AsJson, columns_of, emit, print_err, show
from lipclient.commands.remote import ModelName, Url, connected, warn

if TYPE_CHECKING:
    from lipclient import Model


def _row(model: "Model") -> dict[str, Any]:
    names = " ".join(f"{alias.name}:{alias.version}{'*' * alias.current}" for alias in model.names)
    scores = {f"test_{name}": score for name, score in (model.metrics.get("test") or {}).items()}
    return vars(model) | scores | {"name": names or None, "task": model.options.get("task")}


app = collection(
    "List, show, promote, roll back, import and delete models. A star marks the version that a name means.",
    lambda client: client.models(),
    _row,
    "name id task lipschitz_bound test_accuracy test_rmse",
)


@app.command("show")
def show_model(model: ModelName, json: AsJson = False, url: Url = None) -> None:
    """Give a model's bound and scores. --json has every option too."""
    with connected(url) as client:
        record = client.model(model)
        show(record, summaries.describe_model(record, record.id), json=json)
        warn(record.warnings)


@app.command()
def promote(model: ModelName, json: AsJson = False, url: Url = None) -> None:
    """Make this version the one that its name means."""
    with connected(url) as client:
        record = client.promote(model)
        show(record, [f"{record.name} now means version {record.version}."], json=json)
        warn(record.warnings[-1:] if record.promotion and record.promotion.changes else ())


@app.command()
def rollback(model: ModelName, json: AsJson = False, url: Url = None) -> None:
    """Undo a name's latest promotion."""
    with connected(url) as client:
        record = client.roll_back(model)
        show(record, [f"{record.name} means version {record.version} again."], json=json)
        warn(record.warnings[-1:] if record.promotion and record.promotion.changes else ())


@app.command()
def history(model: ModelName, json: AsJson = False, csv: AsCsv = False, url: Url = None) -> None:
    """Say who made which version of a name current, and when."""
    with connected(url) as client:
        entries = client.promotions(model)
        columns = columns_of(map(vars, entries), "time", "version", "previous_version", "how", "by", "model")
        emit(columns, entries, json=json, csv=csv)


@app.command()
def download(
    model: ModelName, file: Annotated[Path, typer.Argument(help="The safetensors file to write.")], url: Url = None
) -> None:
    """Save a model's weights."""
    with connected(url) as client:
        file.write_bytes(client.weights(model))
        print_err(f"Wrote {file}.")


@app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(help="A safetensors file: lipserve's own, or a PyG state_dict.")],
    description: Annotated[Path | None, typer.Option(help="For a state_dict: a JSON file of its layers.")] = None,
    dataset: Annotated[str | None, typer.Option(help="The graph to certify it on: a file or an id.")] = None,
    name: Annotated[str | None, typer.Option(help="It becomes the next version of this name.")] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make that version the current one.")] = False,
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Store and certify a model from elsewhere."""
    with connected(url) as client:
        record = client.import_model(file, description=description, dataset=dataset, name=name, promote=promote)
        show(record, summaries.describe_model(record, record.id), json=json)
        warn(record.warnings)


@app.command()
def delete(model: ModelName, url: Url = None) -> None:
    """Delete one version, or by id all of a model's versions."""
    with connected(url) as client:
        client.delete_model(model)
        print_err(f"Deleted {model}.")
