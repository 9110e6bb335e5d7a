"""Redraw the paper's results. Each finished cell is appended to --results, so a second run goes on from there."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import product
from pathlib import Path
from typing import Any

import torch

from benchmarks.paper.cells import Cell, cells, measure
from benchmarks.paper.report import Figures, write_page


def read_results(path: Path) -> dict[str, dict[str, Any]]:
    """Figures by cell. A line that a stop cut short is skipped, and so is measured again."""
    found = {}
    for line in path.read_text().splitlines() if path.exists() else ():
        try:
            row = json.loads(line)
        except ValueError:
            continue
        found[Cell(row["dataset"], row["options"], row["attack"]).key] = row["figures"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--datasets", nargs="+", default=["facebook", "github", "deezer"])
    parser.add_argument("--architectures", nargs="+", default=["gcn", "sage"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=1, help="each has one thread")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--results", type=Path, default=Path("benchmarks/paper/results.jsonl"))
    parser.add_argument("--page", type=Path, default=Path("docs/comparison.md"), help="its plots go beside it")
    parser.add_argument("--only-report", action="store_true", help="write the page from the cells measured so far")
    arguments = parser.parse_args()
    done = read_results(arguments.results)
    pairs = list(product(arguments.datasets, arguments.architectures))
    wanted = {cell.key: cell for seed in range(arguments.seeds) for pair in pairs for *_, cell in cells(*pair, seed)}
    left = [cell for key, cell in wanted.items() if key not in done and not arguments.only_report]
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(arguments.processes, spawn, torch.set_num_threads, (1,))
    try:
        futures = [pool.submit(measure, cell, arguments.data, arguments.device) for cell in left]
        for count, future in enumerate(as_completed(futures), start=1):
            line = json.dumps(future.result())
            with arguments.results.open("a+") as file:
                file.seek(0)
                file.write(("" if file.read()[-1:] in "\n" else "\n") + line + "\n")
            print(f"{count} of {len(left)} cells", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    write_page(Figures(read_results(arguments.results), pairs, arguments.seeds), arguments.page)


if __name__ == "__main__":
    main()
