"""`lipserve certificate` and `verify`."""

import hashlib
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from lipclient.commands import summaries
from lipclient.commands.output import AsJson, print_err, printable, show
from lipclient.commands.remote import ModelName, Url, connected


def certificate(
    model: ModelName,
    save: Annotated[
        Path | None, typer.Option(help="A folder for the signed certificate, the weights and the public keys.")
    ] = None,
    outages: Annotated[
        list[str] | None, typer.Option(metavar="A,B,…", help="For a power_flow model: the branches that are out.")
    ] = None,
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Say what is proven about a model, and what is not."""
    branches = [name.strip() for text in outages for name in text.split(",")] if outages else None
    with connected(url) as client:
        result = client.certificate(model, outages=branches)
        show(result, summaries.describe_certificate(result), json=json)
        if save:
            # By id, since the name may be promoted in between.
            files = {
                save / "certificate.json": client.signed_certificate(result.model, outages=branches),
                save / "model.safetensors": client.weights(result.model),
                save / "keys.json": client.signing_keys(),
            }
            save.mkdir(parents=True, exist_ok=True)
            for path, content in files.items():
                path.write_bytes(content)
            signed, weights, keys = map(str, files)
            print_err(f"To check it offline: lipserve verify {shlex.join([signed, weights, '--key', keys])}")


def verify(
    certificate: Annotated[Path, typer.Argument(help="From `lipserve certificate`, signed or not.")],
    weights: Annotated[Path, typer.Argument(help="The model's safetensors file.")],
    key: Annotated[
        str | None, typer.Option(help="The signer's public key: a file from GET /signing-keys, a PEM file, or base64.")
    ] = None,
    json: AsJson = False,
) -> None:
    """Check a certificate offline, in exact arithmetic. Exits 0 or 1."""
    from lipclient import checker, dsse

    try:
        content = certificate.read_bytes()
        signer = None
        notes = []
        if key is not None:
            public_keys = dsse.read_keys(Path(key).read_bytes() if os.path.exists(key) else key.encode())  # noqa: PTH110
            signer = dsse.signer(content, public_keys)
            notes = [f"Signed by the key {signer}."]
        elif dsse.is_envelope(content):
            notes = ["The signature was NOT checked. To check it, name the signer's key with --key."]
        tensors = weights.read_bytes()
        statement = checker.check(content, tensors)
    except (checker.RefusedError, OSError) as reason:
        print_err(f"Refused: {reason}.")
        show({"proven": False, "statement": printable(f"{reason}."), "signer": None, "model": None}, [], json=json)
        raise typer.Exit(1) from None
    model = f"m-{hashlib.sha256(tensors).hexdigest()[:32]}"
    lines = [statement, f"That is about the model {model}, whose id is the hash of {weights}.", *notes]
    show({"proven": True, "statement": statement, "signer": signer, "model": model}, lines, json=json)
