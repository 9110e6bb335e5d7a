"""The commands that start the service, or work on its data folder."""

from pathlib import Path
from typing import Annotated

import typer

from service.commands.common import DataDir, exit_on_error, open_folder

Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")]
Device = Annotated[
    str | None,
    typer.Option(help="Where to train: auto, cpu, cuda or cuda:N. A GPU that is named must work.", show_default="auto"),
]
Workers = Annotated[int | None, typer.Option(help="How many workers to start for each device.", show_default="1")]
ApiProcesses = Annotated[int | None, typer.Option(help="How many API processes share the port.", show_default="1")]
AllowNoKeys = Annotated[
    bool | None, typer.Option("--allow-no-keys", help="Let anyone in who can reach the address, with no API key.")
]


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
    from service.launcher import stack as launcher
    from worker.config.settings import read_settings

    with exit_on_error():
        api = {"host": host, "port": port, "api_processes": api_processes, "allow_no_keys": allow_no_keys}
        launcher.up(read_settings(data_dir=data_dir, device=device, workers=workers, **api))


def serve(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    api_processes: ApiProcesses = None,
    allow_no_keys: AllowNoKeys = None,
) -> None:
    """Start the API alone. It needs LIPSERVE_REDIS_URL."""
    from service import server
    from worker.config.settings import read_settings

    with exit_on_error():
        api = {"host": host, "port": port, "api_processes": api_processes, "allow_no_keys": allow_no_keys}
        server.serve(read_settings(data_dir=data_dir, **api))


def worker(data_dir: DataDir = None, device: Device = None) -> None:
    """Start one worker alone. It needs LIPSERVE_REDIS_URL, and the same data folder as the API."""
    from worker.app import run_worker
    from worker.config.settings import read_settings

    with exit_on_error():
        run_worker(read_settings(data_dir=data_dir, device=device))


def rotate_signing_key(data_dir: DataDir = None) -> None:
    """Sign with a new key from now on. The old public keys stay listed, so old certificates still verify."""
    from service.signing import SigningKeys

    with exit_on_error():
        typer.echo(f"The new key is {SigningKeys(open_folder(data_dir)).rotate()}.")


def backup(
    target: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")], data_dir: DataDir = None
) -> None:
    """Copy the data folder, also while the service runs, and check the copy. To restore, start on the copy."""
    from worker.storage.backup import back_up

    with exit_on_error():
        back_up(open_folder(data_dir), target)
    check(target)


def check(data_dir: DataDir = None) -> None:
    """Read every model, name and data set, and compare each file with its hash. Exits 0 or 1."""
    from worker.storage.backup import faults

    with exit_on_error():
        folder = open_folder(data_dir)
        if problems := list(faults(folder)):
            typer.echo("\n".join(problems), err=True)
            raise typer.Exit(1)
        typer.echo(f"{folder.root} is whole.")
