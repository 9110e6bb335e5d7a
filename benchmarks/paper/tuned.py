"""Compare the defences under one protocol. Each finished run is appended to --results, and a later run goes on."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.paper.cells import read_results
from benchmarks.paper.protocol import LADDERS, SEEDS, Search, defences_for, measure
from benchmarks.paper.tuned_report import write_page
from benchmarks.resume import append_rows

DATASETS = ["facebook", "github", "deezer"]
ARCHITECTURES = ["gcn", "sage"]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--architectures", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES)
    parser.add_argument("--defences", nargs="+", choices=list(LADDERS), default=list(LADDERS))
    parser.add_argument("--seeds", type=int, choices=range(1, SEEDS + 1), default=SEEDS)
    parser.add_argument("--processes", type=int, default=1, help="each has one thread")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--results", type=Path, default=Path("benchmarks/paper/tuned.jsonl"))
    parser.add_argument("--page", type=Path, default=Path("docs/results/tuned-defences.md"))
    parser.add_argument("--only-report", action="store_true", help="write the page from the runs measured so far")
    return parser.parse_args()


def _run(dataset: str, architecture: str, arguments: argparse.Namespace) -> None:
    """In rounds, since each tuning run depends on the one before it."""
    defences = [name for name in defences_for(architecture) if name in arguments.defences]
    with TemporaryDirectory() as models:
        while True:
            results = read_results(arguments.results)
            searches = [Search(dataset, architecture, name, results) for name in defences]
            cells = {cell.key: cell for search in searches for cell in search.next_cells(arguments.seeds)}
            if not cells:
                return
            by_seed = sorted(cells.values(), key=lambda cell: cell.options["seed"])
            jobs = [partial(measure, cell, arguments.data, arguments.device, Path(models)) for cell in by_seed]
            append_rows(arguments.results, jobs, processes=arguments.processes)


def main() -> None:
    arguments = _arguments()
    for dataset, architecture in () if arguments.only_report else product(arguments.datasets, arguments.architectures):
        _run(dataset, architecture, arguments)
    write_page(read_results(arguments.results), list(product(DATASETS, ARCHITECTURES)), arguments.page)


if __name__ == "__main__":
    main()
