"""`lipserve feed`."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lipclient.commands import summaries
from lipclient.commands.datasets import READER_SECTION
from lipclient.commands.flags import SectionedCommand, with_flags
from lipclient.commands.limits import LimitTable, limit_fields, with_limit_flags
from lipclient.commands.listing import collection
from lipclient.commands.output import AsJson, print_err, print_out, show
from lipclient.commands.remote import ModelName, Url, connected, warn
from lipclient.errors import InputError
from lipclient.options import FeedOptions, ReaderOptions

if TYPE_CHECKING:
    from lipclient import Client, Feed
    from lipclient.answers.feeds import FeedEvent, FeedSummary, OutputScores

_Name = Annotated[str, typer.Argument(help="The feed's name.", show_default=False)]

_POLLS_PER_REQUEST = 1000
_MAX_NAMES = 12


def _row(feed: "FeedSummary") -> dict[str, Any]:
    recent = vars(feed.scores.recent) if feed.scores else {}
    return vars(feed) | feed.verdicts | recent | {"silent": len(feed.silent), "stuck": len(feed.stuck)}


app = collection(
    "Keep a live network's window in the service. With no command, it lists the feeds with their last day's scores.",
    lambda client: client.feeds(),
    _row,
    "name model polls time input outside undecided silent stuck mae coverage",
)


@app.command("set", cls=SectionedCommand)
@with_flags("options", FeedOptions, "The feed", skip=["tolerance", "limits"], last_wins=False)
@with_limit_flags
def set_feed(
    name: _Name,
    model: ModelName,
    *,
    tolerance: dict[str, Any],
    limits: dict[str, Any],
    options: dict[str, Any],
    limit_table: LimitTable = None,
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Make a feed, or replace all of its settings. It keeps its polls.

    For example: lipserve feed set a7-live a7 --tolerance 2 --min 35
    """
    with connected(url) as client:
        if "reliable" in tolerance and client.predict(model).node_ids:
            tolerance["reliable"] = list(map(str, tolerance["reliable"]))
        options |= limit_fields(tolerance, limits, limit_table)
        if limit_table is not None:
            options["limits"] = _with_table_read(client, model, options)
        _report(client.put_feed(name, model, **options), json=json)


def _with_table_read(client: "Client", model: str, options: dict[str, Any]) -> dict[str, Any]:
    """A feed stores its limits as JSON, so a prediction on the training data reads the table."""
    answer = client.predict(model, tolerance={"absolute": 0}, limits=options["limits"])
    warn(text for text in answer.warnings if "limits" in text)
    assert answer.limits is not None
    by_node: dict[str, dict[str, Any]] = {}
    for side, table in vars(answer.limits).items():
        for node, row in zip(answer.node_ids or range(len(table)), table.tolist(), strict=True):
            values = [None if abs(value) == float("inf") else value for value in row]
            by_node.setdefault(str(node), {})[side] = values if len(set(values)) > 1 else values[0]
    return {**options["limits"], "nodes": by_node}


@app.command(cls=SectionedCommand)
@with_flags("reader", ReaderOptions, READER_SECTION, last_wins=False)
def replay(
    paths: Annotated[
        list[str], typer.Argument(metavar="[FEED] FILE", help="A table of readings over time.", show_default=False)
    ],
    *,
    feed: Annotated[str | None, typer.Option("--feed", "--name", help="By default, the only feed.")] = None,
    start: Annotated[str | None, typer.Option(help="For a table without times: that of its first row.")] = None,
    interval: Annotated[
        float | None, typer.Option(min=0, max=86400, help="Send one poll at a time, with so many seconds between.")
    ] = None,
    reader: dict[str, Any],
    json: AsJson = False,
    url: Url = None,
) -> None:
    """Play a history into a feed, with a poll for each of its times. Playing it again changes nothing."""
    with connected(url) as client:
        *named, file = paths
        names = [*named, *filter(None, [feed])] or [one.name for one in client.feeds()]
        if len(names) != 1:
            found = f"There are the feeds {names}" if names else "There is no feed"
            raise InputError(f"{found}. Make one with `lipserve feed set`, and name it once: replay FEED FILE.")
        count = _POLLS_PER_REQUEST if interval is None else 1
        skip = 0
        told: set[str] = set()
        while (state := client.replay(names[0], Path(file), start=start, skip=skip, count=count, **reader)).remaining:
            print_err(f"Sent up to {state.time}, with {state.remaining:,} poll(s) to go.")
            warn(text for text in state.warnings if text not in told)
            told.update(state.warnings)
            skip += count
            time.sleep(interval or 0)
        _report(state.model_copy(update={"warnings": [t for t in state.warnings if json or t not in told]}), json=json)


@app.command("show")
def show_feed(name: _Name, json: AsJson = False, url: Url = None) -> None:
    """Give a feed's verdicts, its scores, and its silent and stuck sensors. --json has the whole prediction."""
    with connected(url) as client:
        _report(client.feed(name), json=json)


@app.command()
def watch(name: _Name, json: AsJson = False, url: Url = None) -> None:
    """Print a feed's recent events, and then each new one, until Ctrl-C."""
    with connected(url) as client, suppress(KeyboardInterrupt):
        for event in client.feed_events(name):
            print_out(*([event.model_dump_json()] if json else _event_lines(event)))


@app.command()
def dataset(name: _Name, json: AsJson = False, url: Url = None) -> None:
    """Store a feed's polls as a data set, and print its id."""
    with connected(url) as client:
        record = client.feed_dataset(name)
        print_err(*summaries.describe_dataset(record))
        warn(record.warnings)
        show(record, [record.id], json=json)


@app.command()
def delete(name: _Name, url: Url = None) -> None:
    """Delete a feed with all of its polls."""
    with connected(url) as client:
        client.delete_feed(name)
        print_err(f"Deleted {name}.")


def _report(feed: "Feed", *, json: bool) -> None:
    warn([*feed.warnings, *(feed.prediction.warnings if feed.prediction else ())])
    show(feed, summaries.wrapped(*_describe(feed)), json=json)


def _describe(feed: "Feed") -> Iterator[str]:
    latest = f", the latest for {feed.time}" if feed.time else ""
    yield f"Feed {feed.name} runs {feed.model} ({feed.model_id}), and has received {feed.polls:,} poll(s){latest}."
    if feed.prediction is None:
        yield "There is no prediction."
    elif feed.prediction.unfamiliar:
        yield "The latest readings are unlike the training data, so the model may be far from the truth."
    for kind, names in feed.worst_verdicts.items():
        counts = Counter(names.values())
        for verdict in filter(counts.get, ("outside", "undecided", "within")):
            which = "" if verdict == "within" else f": {_listed([name for name in names if names[name] == verdict])}"
            yield f"{counts[verdict]} {kind}(s) {verdict}{which}."
    for title, sensors in (("Silent", feed.silent), ("Stuck", feed.stuck)):
        if sensors:
            yield f"{title}: {_listed(sensors)}."
    if feed.scores.labels:
        yield f"Since this model began: {_scores(feed.scores)}. In the last day: {_scores(feed.scores.recent)}."
        yield f"The band is up to {max(feed.band_scale):.2g} times as wide as in training."


def _scores(scores: Any) -> str:
    outputs: list[OutputScores] = scores.per_output
    errors = " / ".join("-" if one.mae is None else f"{one.mae:.3g}" for one in outputs)
    return f"MAE {errors}" + ("" if scores.coverage is None else f", and the band held {scores.coverage:.1%}")


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MAX_NAMES]) + (f" and {len(names) - _MAX_NAMES} more" if names[_MAX_NAMES:] else "")


def _event_lines(event: "FeedEvent") -> Iterator[str]:
    for change in event.data.get("changes", [event.data]):
        subject = f"branch {change['branch']}" if "branch" in change else change.get("node", "")
        parts = (event.data.get("time"), event.kind, subject, change["from"] or "none", "→", change["to"] or "none")
        yield " ".join(filter(None, parts))
