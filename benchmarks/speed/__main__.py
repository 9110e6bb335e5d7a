"""Measure each kind of work beside its peer, and print one table."""

import ctypes
import importlib
import os
from contextlib import suppress

from benchmarks.common import parser, print_header, print_row, start
from benchmarks.speed.rows import Setting
from worker.config.settings import KEPT_MEMORY

PARTS = ("defaults", "epoch", "model", "predict", "neighbourhood", "forecast", "attack", "first", "million")
"""Modules of this package. Each has `rows(setting)`."""


def keep_freed_memory() -> None:
    """As the service's processes do. It speeds PyG up as well, so every contender gets it, also in a child process."""
    os.environ.update(KEPT_MEMORY)
    for name, setting in {"MALLOC_MMAP_THRESHOLD_": -3, "MALLOC_TRIM_THRESHOLD_": -1}.items():
        with suppress(AttributeError):  # Only glibc has it.
            ctypes.CDLL(None).mallopt(setting, int(KEPT_MEMORY[name]))


def main() -> None:
    options = parser(__doc__, dataset="facebook,github")
    options.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    options.add_argument("--small", action="store_true", help="shrink everything, to check that it runs")
    arguments = options.parse_args()
    keep_freed_memory()
    start(arguments)
    graphs = tuple(arguments.dataset.split(","))
    setting = Setting(data=arguments.data, graphs=graphs, threads=arguments.threads, small=arguments.small)
    print_header("Work", "lipserve", "Peer", "Ratio", "Target", "Met")
    for part in arguments.only:
        for row in importlib.import_module(f"benchmarks.speed.{part}").rows(setting):
            met = "" if row.met is None else "yes" if row.met else "**no**"
            print_row([row.work, row.ours, row.peer, row.ratio, row.target, met])


if __name__ == "__main__":
    main()
