"""`lipserve keys`."""

from json import dumps
from typing import Annotated

import typer

from lipclient.commands.output import AsJson
from service.commands.common import DataDir, exit_on_error, open_folder

app = typer.Typer(help="Make, list and revoke API keys, in the service's data folder.", no_args_is_help=True)


@app.command()
def create(
    team: Annotated[str, typer.Option(help="The team. `default` owns what was stored without keys.")] = "default",
    scopes: Annotated[str, typer.Option(help="Some of read, predict and train, with commas.")] = "read,predict,train",
    note: Annotated[str, typer.Option(help="Who or what it is for.")] = "",
    data_dir: DataDir = None,
    json: AsJson = False,
) -> None:
    """Print a new key. From the first key on, every request needs one."""
    from service.http.keys import ApiKeys

    with exit_on_error():
        folder = open_folder(data_dir, create=True)
        key, secret = ApiKeys(folder).create(team, scopes.replace(",", " ").split(), note)
    typer.echo(f"Made {key['id']} for the team {team} in {folder.root}. It cannot be shown again:", err=True)
    typer.echo(dumps({"id": key["id"], "team": team, "scopes": key["scopes"], "key": secret}) if json else secret)


@app.command("list")
def list_keys(data_dir: DataDir = None, json: AsJson = False) -> None:
    """Show each key's id, team and scopes."""
    from service.http.keys import ApiKeys

    with exit_on_error():
        records = ApiKeys(open_folder(data_dir)).all()
    keys = [{name: value for name, value in record.items() if name != "sha256"} for record in records]
    lines = [
        f"{key['id']}  {key['team']:16}  {'revoked' if key['revoked'] else ','.join(key['scopes']):18}  "
        f"{key['created'][:10]}  {key['note']}"
        for key in keys
    ]
    typer.echo(dumps(keys) if json else "\n".join(lines) or "There are no keys.")


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(help="As in `lipserve keys list`.")], data_dir: DataDir = None
) -> None:
    """Refuse a key from the next request on."""
    from service.http.keys import ApiKeys

    with exit_on_error():
        ApiKeys(open_folder(data_dir)).revoke(key_id)
    typer.echo(f"Revoked {key_id}.")
