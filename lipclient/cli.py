"""The `lipserve` command."""

import os
from pathlib import Path
from typing import Annotated

import typer

from lipclient import keys
from lipclient.local import DataDir, explained, open_folder

app = typer.Typer(
    help="Train graph neural networks under a Lipschitz bound, and serve certified predictions. "
    "Every flag is also a LIPSERVE_* variable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.add_typer(keys.app, name="keys")

Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")]
Device = Annotated[str | None, typer.Option(help="Where to train: auto, cpu, cuda or cuda:N.", show_default="auto")]
Workers = Annotated[int | None, typer.Option(help="How many workers to start for each device.", show_default="1")]
ApiProcesses = Annotated[int | None, typer.Option(help="How many API processes share the port.", show_default="1")]
AllowNoKeys = Annotated[
    bool | None, typer.Option("--allow-no-keys", help="Let anyone in who can reach the address, with no API key.")
]


@app.command()
def up(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    device: Device = None,
    workers: Workers = None,
    api_processes: ApiProcesses = None,
    allow_no_keys: AllowNoKeys = None,
) -> None:
    """Start everything: Redis, the workers and the API."""
    from service import launcher
    from worker.settings import read_settings

    with explained():
        api = {"host": host, "port": port, "api_processes": api_processes, "allow_no_keys": allow_no_keys}
        launcher.up(read_settings(data_dir=data_dir, device=device, workers=workers, **api))


@app.command()
def serve(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    api_processes: ApiProcesses = None,
    allow_no_keys: AllowNoKeys = None,
) -> None:
    """Start the API alone. It needs LIPSERVE_REDIS_URL."""
    from service import server
    from worker.settings import read_settings

    with explained():
        api = {"host": host, "port": port, "api_processes": api_processes, "allow_no_keys": allow_no_keys}
        server.serve(read_settings(data_dir=data_dir, **api))


@app.command()
def worker(data_dir: DataDir = None, device: Device = None) -> None:
    """Start one worker alone. It needs LIPSERVE_REDIS_URL, and the same data folder as the API."""
    from worker.app import run_worker
    from worker.settings import read_settings

    with explained():
        run_worker(read_settings(data_dir=data_dir, device=device))


@app.command()
def verify(
    certificate: Annotated[Path, typer.Argument(help="From GET /certificate/{model}, signed or not.")],
    weights: Annotated[Path, typer.Argument(help="From GET /models/{model}/weights.")],
    key: Annotated[
        str | None, typer.Option(help="The signer's public key: a file from GET /signing-keys, a PEM file, or base64.")
    ] = None,
) -> None:
    """Prove a certificate's bound from the weights, offline and in exact arithmetic. Exits 0 or 1."""
    from lipclient import checker, dsse

    try:
        content, note = certificate.read_bytes(), None
        if key is not None:
            known = dsse.read_keys(Path(key).read_bytes() if os.path.exists(key) else key.encode())  # noqa: PTH110
            note = f"Signed by the key {dsse.signer(content, known)}."
        elif dsse.is_envelope(content):
            note = "The signature was NOT checked. To check it, name the signer's key with --key."
        typer.echo("\n".join(filter(None, [checker.check(content, weights.read_bytes()), note])))
    except (checker.RefusedError, OSError) as reason:
        typer.echo(f"Refused: {reason}.", err=True)
        raise typer.Exit(1) from None


@app.command()
def rotate_signing_key(data_dir: DataDir = None) -> None:
    """Sign with a new key from now on. The old public keys stay listed, so old certificates still verify."""
    from service.signing import SigningKeys

    with explained():
        typer.echo(f"The new key is {SigningKeys(open_folder(data_dir)).rotate()}.")


@app.command()
def backup(
    target: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")], data_dir: DataDir = None
) -> None:
    """Copy the data folder, also while the service runs, and check the copy. To restore, start on the copy."""
    from worker.backup import back_up

    with explained():
        back_up(open_folder(data_dir), target)
    check(target)


@app.command()
def check(data_dir: DataDir = None) -> None:
    """Read every model, name and data set, and compare each file with its hash. Exits 0 or 1."""
    from worker.backup import faults

    with explained():
        folder = open_folder(data_dir)
        if found := list(faults(folder)):
            typer.echo("\n".join(found), err=True)
            raise typer.Exit(1)
        typer.echo(f"{folder.root} is whole.")
