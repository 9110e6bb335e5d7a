"""Redraw the paper's results. Each finished cell is appended to --results, so a second run goes on from there."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.paper.cells import cells, measure, read_results
from benchmarks.paper.report import Figures, write_page
from benchmarks.resume import append_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--datasets", nargs="+", default=["facebook", "github", "deezer"])
    parser.add_argument("--architectures", nargs="+", default=["gcn", "sage"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=1, help="each has one thread")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--results", type=Path, default=Path("benchmarks/paper/results.jsonl"))
    parser.add_argument("--page", type=Path, default=Path("docs/results/comparison.md"), help="its plots go beside it")
    parser.add_argument("--only-report", action="store_true", help="write the page from the cells measured so far")
    arguments = parser.parse_args()
    done = read_results(arguments.results)
    pairs = list(product(arguments.datasets, arguments.architectures))
    wanted = {cell.key: cell for seed in range(arguments.seeds) for pair in pairs for *_, cell in cells(*pair, seed)}
    left = [cell for key, cell in wanted.items() if key not in done and not arguments.only_report]
    jobs = [partial(measure, cell, arguments.data, arguments.device) for cell in left]
    append_rows(arguments.results, jobs, processes=arguments.processes)
    write_page(Figures(read_results(arguments.results), pairs, arguments.seeds), arguments.page)


if __name__ == "__main__":
    main()
