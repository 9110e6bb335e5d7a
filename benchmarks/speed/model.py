"""The time of `fit` with default epochs and rates, against that of our first version, which git still has.

Each run is a process of its own, timed after its imports and after the graph is read. A model counts only if its
test accuracy is within 0.3 points of the first version's, on average over the seeds.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.speed.rows import Row, Setting, faster

FIRST_VERSION = "6e2de51"
ROOT = Path(__file__).parent.parent.parent

MODELS: dict[str, dict[str, Any]] = {
    "DFB, bound 10": {"lipschitz_bound": 10},
    "orthogonal 64-64, bound 3": {"lipschitz_bound": 3, "weights": "orthogonal", "hidden": [64, 64]},
}
_MIN_LOSS = 0.003

# One short fit comes first, so that neither version is timed on what it imports late.
_RUN = """
import json, sys, time, torch
from lipcore import Options, fit, read_graph
file, threads, options = json.loads(sys.argv[1])
torch.set_num_threads(threads)
graph = read_graph(file)
fit(graph, Options(**options | {"epochs": 1}), device="cpu")
began = time.perf_counter()
model = fit(graph, Options(**options), device="cpu")
print(json.dumps([time.perf_counter() - began, model.training.metrics["test"]["accuracy"]]))
"""


def _fit(tree: Path, setting: Setting, options: dict[str, Any]) -> list[float]:
    """The seconds and the test accuracy."""
    request = json.dumps([str(setting.file().resolve()), setting.threads, options])
    figures: list[float] = json.loads(subprocess.check_output([sys.executable, "-c", _RUN, request], cwd=tree))
    return figures


def rows(setting: Setting) -> Iterator[Row]:
    seeds, short = ([0], {"epochs": 2}) if setting.small else ([0, 1, 2], {})
    with tempfile.TemporaryDirectory() as first:
        archive = subprocess.check_output(["git", "archive", FIRST_VERSION, "lipcore"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=first, check=True)
        for name, options in MODELS.items():
            asked = [{"input_scale": "standard", "seed": seed, **options, **short} for seed in seeds]
            runs = [[*_fit(ROOT, setting, one), *_fit(Path(first), setting, one)] for one in asked]
            ours, accuracy, theirs, final = map(statistics.mean, zip(*runs, strict=True))
            row = faster(f"Time to a model: {name}", ours, theirs, peer_is=f"{final:.2%}, our first version", times=2)
            yield replace(row, ours=f"{row.ours}, {accuracy:.2%}", met=row.met and accuracy >= final - _MIN_LOSS)
