"""The `lipserve` command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Train graph neural networks under a Lipschitz bound, and serve certified predictions. "
    "Every flag is also a LIPSERVE_* variable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")]
DataDir = Annotated[Path | None, typer.Option(help="The folder of data sets and models.", show_default="lipserve-data")]
Device = Annotated[str | None, typer.Option(help="Where to train: auto, cpu, cuda or cuda:N.", show_default="auto")]


@contextmanager
def _explained() -> Iterator[None]:
    from worker.errors import ServiceError

    try:
        yield
    except ServiceError as error:
        typer.echo(f"lipserve: {error}", err=True)
        raise typer.Exit(1) from None


@app.command()
def up(host: Host = None, port: Port = None, data_dir: DataDir = None, device: Device = None) -> None:
    """Start everything: Redis, a worker and the API."""
    from service import launcher
    from worker.settings import read_settings

    with _explained():
        launcher.up(read_settings(host=host, port=port, data_dir=data_dir, device=device))


@app.command()
def serve(host: Host = None, port: Port = None, data_dir: DataDir = None) -> None:
    """Start the API alone. It needs LIPSERVE_REDIS_URL."""
    from service import server
    from worker.settings import read_settings

    with _explained():
        server.serve(read_settings(host=host, port=port, data_dir=data_dir))


@app.command()
def worker(data_dir: DataDir = None, device: Device = None) -> None:
    """Start one worker alone. It needs LIPSERVE_REDIS_URL, and the same data folder as the API."""
    from worker.app import run_worker
    from worker.settings import read_settings

    with _explained():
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
            keys = dsse.read_keys(Path(key).read_bytes() if os.path.exists(key) else key.encode())  # noqa: PTH110
            note = f"Signed by the key {dsse.signer(content, keys)}."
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
    from worker.folder import Folder
    from worker.settings import read_settings

    with _explained():
        folder = Folder(read_settings(data_dir=data_dir).data_dir, create=False)
        typer.echo(f"The new key is {SigningKeys(folder).rotate()}.")
