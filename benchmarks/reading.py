"""The CPU time of an upload of large CSV files, as a multiple of what `pandas.read_csv` takes to parse them.

    python -m benchmarks.reading

An upload is all that `POST /datasets` does with the bytes of its files: it reads, checks, hashes and stores them.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import machine, print_header, print_row
from lipcore import read_files
from worker.storage.datasets import Datasets
from worker.storage.folder import DataFolder

_SENSORS = 300

Files = dict[str, bytes]


def _csv(columns: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
    return ",".join(columns).encode() + b"\n" + file.getvalue()


def _times(count: int) -> Any:
    return np.datetime64("2024-01-01T00:00:00") + 300 * np.arange(count)


def graph(scale: float, random: np.random.Generator) -> Files:
    """At a scale of 1, a million nodes with two features, and ten million edges."""
    nodes = int(10**6 * scale)
    features = random.normal(size=(2, nodes)).round(3)
    ends = random.integers(nodes, size=(2, 10 * nodes))
    return {
        "nodes": _csv({"id": np.arange(nodes), "a": features[0], "b": features[1]}),
        "edges": _csv({"from": ends[0], "to": ends[1]}),
    }


def wide(scale: float, random: np.random.Generator) -> Files:
    """A column for each sensor. Nearly all the readings differ."""
    speeds = random.uniform(5, 70, size=(_SENSORS, int(53_000 * scale))).round(6)
    return {"series": _csv({"time": _times(speeds.shape[1]), **{f"s{n}": row for n, row in enumerate(speeds)}})}


def long(scale: float, random: np.random.Generator) -> Files:
    """A row for each time and sensor."""
    times = _times(int(15_300 * scale)).repeat(_SENSORS)
    sensors = np.resize([f"s{n}" for n in range(_SENSORS)], len(times))
    readings = {"speed": random.uniform(5, 70, len(times)).round(2), "flow": random.integers(1, 900, len(times))}
    return {"series": _csv({"time": times, "sensor": sensors, **readings})}


SHAPES = {"graph": graph, "wide": wide, "long": long}


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _upload(files: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Datasets(DataFolder(Path(folder))).add(read_files(**files))


def measure(files: Files, repeats: int) -> tuple[float, float]:
    """Return the least CPU seconds of pandas, and of an upload."""
    parsing = []
    uploading = []
    for _ in range(repeats):
        parsing.append(_cpu_seconds(lambda: [pd.read_csv(io.BytesIO(content)) for content in files.values()]))
        uploading.append(_cpu_seconds(lambda: _upload(files)))
    return min(parsing), min(uploading)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--scales", nargs="+", type=float, default=[0.1, 1], help="1 gives about 157 MB")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    print(f"{machine()}; pandas {pd.__version__}; pyarrow {pa.__version__}\n")
    print_header("Files", "MB", "`pandas.read_csv`, s", "Upload, s", "Ratio")
    for shape in arguments.shapes:
        for scale in arguments.scales:
            files = SHAPES[shape](scale, np.random.default_rng(0))
            parsing, uploading = measure(files, arguments.repeats)
            megabytes = sum(map(len, files.values())) / 1e6
            print_row([shape, f"{megabytes:.0f}", f"{parsing:.2f}", f"{uploading:.2f}", f"{uploading / parsing:.1f}"])


if __name__ == "__main__":
    main()
