"""The groups of commands that list a collection when they are given no command."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands.output import AsCsv, AsJson, columns_of, emit
from lipclient.commands.remote import Url, connected

if TYPE_CHECKING:
    from lipclient import Client

_Limit = Annotated[int, typer.Option(min=0, max=2**31, help="The most rows of the list, newest first. 0 is all.")]


def collection(
    help_text: str, items: Callable[["Client"], Iterator[Any]], row: Callable[[Any], Mapping[str, Any]], columns: str
) -> typer.Typer:
    app = typer.Typer(help=help_text)

    @app.callback(invoke_without_command=True)
    def list_collection(
        context: typer.Context, limit: _Limit = 20, json: AsJson = False, csv: AsCsv = False, url: Url = None
    ) -> None:
        if context.invoked_subcommand is None:
            with connected(url) as client:
                records = list(islice(items(client), limit or None))
                emit(columns_of(map(row, records), *columns.split()), records, json=json, csv=csv)

    return app
