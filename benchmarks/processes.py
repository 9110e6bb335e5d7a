"""Work on listed processes, any of which may have ended since it was listed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import psutil

_Value = TypeVar("_Value")


def map_living(
    call: Callable[[psutil.Process], _Value], processes: Iterable[psutil.Process]
) -> dict[psutil.Process, _Value]:
    """The result of `call` for each process, in their order, without those that have ended.

    psutil raises NoSuchProcess for these. To a user other than root it can raise AccessDenied instead, because Linux
    gives the /proc files of an exiting process to root.
    """
    results = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            results[process] = call(process)
    return results


def filter_living(
    test: Callable[[psutil.Process], object], processes: Iterable[psutil.Process]
) -> list[psutil.Process]:
    """The processes that pass `test`, without those that have ended."""
    return [process for process, passed in map_living(test, processes).items() if passed]


def resident_bytes(processes: Iterable[psutil.Process]) -> int:
    return sum(map_living(lambda process: process.memory_info().rss, processes).values())
