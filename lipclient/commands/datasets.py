"""`lipserve datasets`, and the files that a data set is made from."""

import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands import summaries
from lipclient.commands.flags import SectionedCommand, with_flags
from lipclient.commands.listing import collection
from lipclient.commands.output import AsJson, print_err, show
from lipclient.commands.remote import Url, connected, warn
from lipclient.errors import InputError
from lipclient.options import ReaderOptions

if TYPE_CHECKING:
    from lipclient import Client, Dataset

app = collection(
    "List, preview, upload, show, rename and delete data sets.",
    lambda client: client.datasets(),
    vars,
    "id created nodes edges features snapshots name",
)

TABLES = (".csv", ".tsv", ".txt", ".parquet", ".m", ".xlsx", ".xls", ".ods", ".gz", ".zip", ".h5", ".hdf5")

READER_SECTION = "Reading the files (guessed unless given)"

GraphArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[data]", help="Instead of tables: an npz or JSON graph, or a data set's id or name."),
]
Series = Annotated[
    list[Path] | None,
    typer.Option(
        help="Readings over time, wide or long: CSV, Parquet, Excel, HDF5 or npz. For several files, repeat it or "
        "give a pattern in quotes, such as 'days/*.csv'."
    ),
]
Nodes = Annotated[Path | None, typer.Option(help="A row per node. Beside --series, only ids and coordinates.")]
Edges = Annotated[Path | None, typer.Option(help="An edge list, a distance list or an adjacency matrix.")]
Grid = Annotated[Path | None, typer.Option(help="Instead of --edges: a MATPOWER case or a pandapower file.")]
_Id = Annotated[str, typer.Argument(help="As in `lipserve datasets`.")]


def graph_argument(arguments: list[str] | None) -> str | None:
    """The one positional argument. More are accepted only so that the error can name the flags to use."""
    if arguments and (len(arguments) > 1 or Path(arguments[0]).suffix.lower() in TABLES):
        raise InputError(
            f"Say what each of {', '.join(arguments)} is, with --series (readings over time), --nodes (a row per "
            "node), --edges or --grid before it. For several files of one series, put a pattern in quotes."
        )
    return arguments[0] if arguments else None


def upload_dataset(client: "Client", data: str | None, files: dict[str, Any], reader: dict[str, Any]) -> "Dataset":
    if not data and not any(files.values()):
        raise InputError("There is no data. Give --series or --nodes, with --edges or --grid; or an npz.")
    return client.upload(data, **_expanded(files), **reader)


def _expanded(files: dict[str, Any]) -> dict[str, Any]:
    series = [path for pattern in files.get("series") or () for path in _matching_files(pattern)]
    return files | {"series": series or None}


def _matching_files(pattern: Path) -> list[Path]:
    """The files that a pattern matches, with day2 before day10. Any other path stands for itself."""
    if pattern.exists():
        return [pattern]
    matches = glob.glob(str(pattern.expanduser()))  # noqa: PTH207  `Path.glob` takes no absolute pattern.
    matches.sort(key=lambda name: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name))
    return list(map(Path, matches)) or [pattern]


@app.command(cls=SectionedCommand)
@with_flags("reader", ReaderOptions, READER_SECTION)
def upload(
    data: GraphArgument = None,
    *,
    series: Series = None,
    nodes: Nodes = None,
    edges: Edges = None,
    grid: Grid = None,
    reader: dict[str, Any],
    name: Annotated[str | None, typer.Option(help="A name that stands for the data set wherever its id does.")] = None,
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Store files, and say what was understood, without training."""
    with connected(url) as client:
        files = {"series": series, "nodes": nodes, "edges": edges, "grid": grid}
        stored = upload_dataset(client, graph_argument(data), files, reader | {"name": name})
        show(stored, summaries.describe_dataset(stored), json=json)
        warn(stored.warnings)


@app.command(cls=SectionedCommand)
@with_flags("reader", ReaderOptions, READER_SECTION)
def preview(
    *,
    series: Series = None,
    nodes: Nodes = None,
    edges: Edges = None,
    grid: Grid = None,
    reader: dict[str, Any],
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Show the first rows of files as they would be read, with every guess. Nothing is stored."""
    with connected(url) as client:
        files = {"series": series, "nodes": nodes, "edges": edges, "grid": grid}
        read = client.preview(**_expanded(files), **reader)
        show(read, summaries.describe_preview(read), json=json)
        warn(note.text for note in read.notes)
        if read.problem:
            raise InputError(read.problem.text)


@app.command()
def rename(
    dataset: _Id,
    name: Annotated[str, typer.Argument(help="The new name, or '' for none.")],
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Give a data set a name, which then stands for it wherever its id does."""
    with connected(url) as client:
        record = client.rename_dataset(dataset, name or None)
        show(record, [f"{record.id} is now called {name}." if name else f"{record.id} now has no name."], json=json)


@app.command("show")
def show_dataset(dataset: _Id, json: AsJson = False, url: Url = None) -> None:
    """Say what a data set holds."""
    with connected(url) as client:
        detail = client.dataset(dataset)
        show(detail, summaries.describe_dataset(detail), json=json)
        warn(detail.warnings)


@app.command()
def delete(dataset: _Id, url: Url = None) -> None:
    """Delete a data set that no model or job needs."""
    with connected(url) as client:
        client.delete_dataset(dataset)
        print_err(f"Deleted {dataset}.")
