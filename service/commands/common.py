"""Shared by the commands that work on this machine's data folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from worker.storage.folder import DataFolder

DataDir = Annotated[Path | None, typer.Option(help="The folder of data sets and models.", show_default="lipserve-data")]


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Prints an expected error as one line, with no traceback, and exits with code 1."""
    from worker.errors import ServiceError

    try:
        yield
    except (ServiceError, OSError) as error:
        typer.echo(f"lipserve: {error}", err=True)
        raise typer.Exit(1) from None


def open_folder(data_dir: Path | None, *, create: bool = False) -> "DataFolder":
    from worker.config.settings import read_settings
    from worker.storage.folder import DataFolder

    return DataFolder(read_settings(data_dir=data_dir).data_dir, create=create)
