"""Long benchmarks keep one line of JSON per finished cell, so that a stopped run goes on from there."""

import json
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    """A line that a stop cut short is skipped, and so is measured again."""
    for line in path.read_text().splitlines() if path.exists() else ():
        with suppress(ValueError):
            yield json.loads(line)


def append_rows(path: Path, jobs: Sequence[Callable[[], dict[str, Any]]], *, processes: int) -> None:
    """Each process has one thread."""
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,))
    try:
        for count, future in enumerate(as_completed([pool.submit(job) for job in jobs]), start=1):
            line = json.dumps(future.result())
            with path.open("a+") as file:
                file.seek(0)
                file.write(("" if file.read()[-1:] in "\n" else "\n") + line + "\n")
            print(f"{count} of {len(jobs)} cells", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
