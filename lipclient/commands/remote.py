"""Shared by the commands that call a service: the connection, exit codes, and error messages that name flags."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args

import typer

from lipclient import errors
from lipclient.commands.flags import flag
from lipclient.commands.output import print_err
from lipclient.options import AttackOptions, FeedOptions, ReaderOptions, Tolerance, TrainOptions

if TYPE_CHECKING:
    from lipclient import Client, Job

Url = Annotated[str | None, typer.Option(help="The service, or else LIPSERVE_URL.", show_default="this machine")]
ModelName = Annotated[str, typer.Argument(help="An id, a name, or name:version.", show_default=False)]
Wait = Annotated[bool, typer.Option(help="Wait for the result, or print the job's id at once.")]
Timeout = Annotated[float | None, typer.Option(min=0, help="Stop waiting after this many seconds.")]

CHECK_FAILED = 7
UNFAMILIAR = 8
INTERRUPTED = 130
_EXIT_CODES = {
    errors.InputError: 2,
    errors.NotFoundError: 3,
    errors.AccessError: 4,
    errors.UnavailableError: 5,
    errors.WaitTimeoutError: 6,
}

_OPTION_NAMES = {
    name
    for kind in (ReaderOptions, TrainOptions, FeedOptions, AttackOptions, Tolerance)
    for name in kind.__annotations__
}
_SWITCHES = {name for name, hint in ReaderOptions.__annotations__.items() if get_args(hint)[0] is bool}
_SETTING = re.compile(r"""(?<![\w'"-])(?:(\w+)=([\w.-]*\w)|(?<=[Ss]et )(\w+)|(\w+_\w+))(?![\w'"])""")
_HINTS = {
    "A forecast needs target": "Its flag is --forecast.",
    "limits needs tolerance": "Here, that is --tolerance 0.",
    "The graph has no y": "Name the column to predict with --target.",
    "epsilons is missing": "For example: --epsilons 1,2,5.",
    "Send series or nodes": "Their flags are --series, --nodes, --edges and --grid.",
}

_Result = TypeVar("_Result")


def with_flag_names(text: str) -> str:
    """The server's `set missing_value=0` becomes `set --missing-value 0`."""

    def to_flag(match: re.Match[str]) -> str:
        name = match[1] or match[3] or match[4]
        value = match[2]
        if name not in _OPTION_NAMES:
            return match[0]
        if value is None and name in _SWITCHES:
            return f"{flag(name)} or {flag(f'no_{name}')}"
        if value == "false":
            return flag(f"no_{name}")
        return flag(name) if value in (None, "true") else f"{flag(name)} {value}"

    for name in Tolerance.__annotations__:
        text = re.sub(rf"\btolerance\.{name}\b", flag("tolerance" if name == "absolute" else name), text)
    text = text.replace(
        "GET /feeds lists them, and PUT /feeds/NAME", "`lipserve feed` lists them, and `lipserve feed set`"
    )
    text = re.sub(r"GET /(models|jobs|datasets)(?= lists)", r"`lipserve \1`", text)
    return " ".join([_SETTING.sub(to_flag, text), *(hint for phrase, hint in _HINTS.items() if phrase in text)])


def warn(warnings: Iterable[str]) -> None:
    print_err(*(f"Note: {with_flag_names(text)}" for text in warnings))


@contextmanager
def connected(url: str | None, **options: Any) -> Iterator["Client"]:
    from lipclient import Client

    try:
        with Client(url, **options) as client:
            yield client
    except BrokenPipeError:
        raise
    except (errors.LipserveError, OSError) as error:
        print_err(f"lipserve: {with_flag_names(str(error))}")
        raise typer.Exit(next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), 1)) from None


def follow(client: "Client", job: "Job", timeout: float | None) -> "Job":
    try:
        return client.wait(job, timeout=timeout)
    except (KeyboardInterrupt, errors.WaitTimeoutError) as stop:
        print_err(f"Go back to it with `lipserve jobs wait {job.id}`, or end it with `lipserve jobs cancel {job.id}`.")
        raise typer.Exit(INTERRUPTED) if isinstance(stop, KeyboardInterrupt) else stop from None


def by_id_or_position(send: Callable[..., _Result], options: dict[str, Any], *names: str) -> _Result:
    """Send the integers in the options `names` as node ids. If the graph has no ids, send them again as positions."""
    lists = {name: list(map(str, options[name])) for name in names if isinstance(options.get(name), list)}
    try:
        return send(**options | lists)
    except errors.InputError as error:
        if not (lists and re.search("no node_ids|graphs", error.detail)):
            raise
    return send(**options)
