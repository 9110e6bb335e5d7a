"""The `lipserve` command."""

import typer

from lipclient.commands import certificates, datasets, demo, jobs, keys, models, predict, servers
from lipclient.commands.flags import Sectioned

app = typer.Typer(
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
    *(demo.demo, jobs.train, predict.predict, certificates.certificate, certificates.verify, jobs.attack),
    *(servers.up, servers.serve, servers.worker, servers.backup, servers.check, servers.rotate_signing_key),
):
    app.command(cls=Sectioned)(command)
for name, group in {"jobs": jobs, "models": models, "datasets": datasets, "keys": keys}.items():
    app.add_typer(group.app, name=name)
