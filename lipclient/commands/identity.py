"""`lipserve whoami`."""

from lipclient.commands.output import AsJson, show
from lipclient.commands.remote import Url, connected


def whoami(json: AsJson = False, url: Url = None) -> None:
    """Say which key is in use, with its team and scopes."""
    with connected(url) as client:
        caller = client.whoami()
        note = f" ({caller.note})" if caller.note else ""
        who = f"The key {caller.key}{note} is" if caller.key else "The service has no keys, so everyone is"
        show(caller, [f"{who} in the team {caller.team}, with the scopes {', '.join(caller.scopes)}."], json=json)
