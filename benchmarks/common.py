"""What every benchmark shares: its arguments, and how it prints."""

import argparse
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

import torch


def parser(description: str | None, *, dataset: str = "facebook") -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder of data sets")
    result.add_argument("--dataset", default=dataset, help="the name of a data set in that folder")
    result.add_argument("--threads", type=int, default=1, help="CPU threads")
    return result


def machine() -> str:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {torch.get_num_threads()} thread(s); "
        f"{gpu}; torch {torch.__version__}"
    )


def start(arguments: argparse.Namespace) -> Path:
    """Set the threads, print the machine, and return the data set's file."""
    torch.set_num_threads(arguments.threads)
    print(f"{arguments.dataset}; {machine()}\n")
    return Path(arguments.data, f"{arguments.dataset}.npz")


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print_row(titles)
    print_row(["---"] * len(titles))
