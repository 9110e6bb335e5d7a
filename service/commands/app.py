"""The Typer app behind the `lipserve.commands` entry point in pyproject.toml."""

import typer

from lipclient.commands.flags import SectionedCommand
from service.commands import keys
from service.commands.demo import demo
from service.commands.servers import backup, check, rotate_signing_key, serve, up, worker

app = typer.Typer(rich_markup_mode=None)

for command in (demo, up, serve, worker, backup, check, rotate_signing_key):
    app.command(cls=SectionedCommand)(command)
app.add_typer(keys.app, name="keys")
