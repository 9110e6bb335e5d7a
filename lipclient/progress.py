"""A job's progress as a bar on a terminal. Anywhere else, nothing is drawn."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lipclient.answers import AnyProgress, AttackProgress, Progress
from lipclient.waiting import Report


@contextmanager
def progress_bar() -> Iterator[Report]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.BarColumn(20), progress.TimeElapsedColumn(), text)
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Waiting for a worker", total=None)

        def report(event: AnyProgress) -> None:
            if isinstance(event, Progress):
                done = event.epoch
                total = event.epochs
                detail = f"epoch {event.epoch}, loss {event.loss:.3g}"
            else:
                done = event.step
                total = event.steps
                detail = f"budget {event.epsilon:g}" if isinstance(event, AttackProgress) else f"{done} of {total}"
            # A full bar would stop the clock, but another stage may follow.
            bar.update(task, completed=done, total=total + 1, description=f"{event.stage}: {detail}")

        yield report
