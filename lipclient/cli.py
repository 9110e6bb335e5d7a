"""The `lipserve` command.

The client's own commands call a service over HTTP. Those that run servers belong to the `service` package, which
offers them through an entry point, so the client imports nothing of it.
"""

from functools import cached_property
from typing import Any

import typer
from typer.core import TyperGroup

from lipclient.commands import certificates, contingencies, datasets, evaluate, feeds, identity, jobs, models, predict
from lipclient.commands.flags import SectionedCommand

ENTRY_POINT_GROUP = "lipserve.commands"


class ExtensibleGroup(TyperGroup):
    """Adds the commands of every Typer app that an installed package lists under `ENTRY_POINT_GROUP`.

    They are not loaded when one of the client's own commands is called.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._client_commands = self.commands
        del self.commands  # The cached property below takes its place.

    @cached_property
    def commands(self) -> dict[str, Any]:  # type: ignore[override]
        from importlib.metadata import entry_points

        commands = dict(self._client_commands)
        for entry_point in entry_points(group=ENTRY_POINT_GROUP):
            commands |= typer.main.get_group(entry_point.load()).commands
        return commands

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return self._client_commands.get(cmd_name) or self.commands.get(cmd_name)

    def list_commands(self, ctx: Any) -> list[str]:
        """The order in the help: the demo first, then single commands, then groups."""
        return sorted(self.commands, key=lambda name: (name != "demo", isinstance(self.commands[name], TyperGroup)))


app = typer.Typer(
    cls=ExtensibleGroup,
    help="Train graph neural networks whose predictions come with a proof of how far bad input can move them. "
    "To see one, run `lipserve demo`.",
    epilog="Commands find the service at LIPSERVE_URL, and send the key in LIPSERVE_API_KEY. The flags of up, "
    "serve and worker are also LIPSERVE_* variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120, "help_option_names": ["--help", "-h"]},
)

for command in (
    jobs.train,
    predict.predict,
    contingencies.contingencies,
    evaluate.evaluate,
    certificates.certificate,
    certificates.verify,
    jobs.attack,
    identity.whoami,
):
    app.command(cls=SectionedCommand)(command)
app.add_typer(jobs.app, name="jobs")
app.add_typer(models.app, name="models")
app.add_typer(datasets.app, name="datasets")
app.add_typer(feeds.app, name="feed")
app.add_typer(feeds.app, name="feeds", hidden=True)
