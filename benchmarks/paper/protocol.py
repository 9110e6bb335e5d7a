"""One protocol for every defence: the same layers and the same search for a strength, on validation nodes only.

Each defence has a ladder of seven settings, from weak to strong. Three runs bisect it: the search climbs while the
clean accuracy is within 2 points of the unconstrained model's, and descends otherwise. Of the runs that are within
those 2 points, the one with the best attacked accuracy is trained with each seed and attacked on the test nodes.
Last, every attack method is run on the first seed's model, to check that the one in use is the strongest.
"""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from benchmarks.paper.cells import Cell
from lipcore import AttackOptions, Options, attack, fit, load, read_graph, save
from lipcore.graph.graph import Graph
from lipcore.graph.splits import node_split

Results = Mapping[str, dict[str, Any]]
"""The figures of each finished cell, by its key."""

SEEDS = 3
TUNING_RUNS = 3
ALLOWED_DROP = 0.02
BUDGET = 30
TUNING_ATTACK: dict[str, Any] = {"epsilons": [BUDGET], "method": "smooth", "steps": 100, "nodes": "validation"}
TEST_ATTACK: dict[str, Any] = {"epsilons": [BUDGET], "method": "smooth", "steps": 300, "nodes": "test"}
EVERY_ATTACK: dict[str, Any] = {"epsilons": [BUDGET], "method": "best", "nodes": "test"}
EVERY: dict[str, Any] = {"input_scale": "standard", "hidden": [32, 32]}

OURS = "Orthogonal, with a certified margin"
PLAIN = "No defence"
OUR_SCHEDULE: dict[str, Any] = {"weights": "orthogonal", "epochs": 400, "learning_rate": 0.1}
OTHER_SCHEDULE: dict[str, Any] = {"lipschitz_bound": None, "epochs": 400, "patience": 100}

_DECAYS = (0, 5e-5, 1.5e-4, 5e-4, 1.5e-3, 5e-3, 1.5e-2)
_OUR_LADDER = ((12, 0.15), (8, 0.3), (7, 0.5), (5, 0.6), (3, 0.6), (2, 0.6), (1, 1))


def _ladder(option: str, values: tuple[float, ...], **fixed: str) -> list[dict[str, Any]]:
    return [fixed | {option: value} for value in values]


LADDERS: dict[str, list[dict[str, Any]]] = {
    PLAIN: _ladder("weight_decay", _DECAYS),
    OURS: [{"lipschitz_bound": bound, "adversarial_epsilon": epsilon} for bound, epsilon in _OUR_LADDER],
    "Adversarial training": _ladder(
        "adversarial_epsilon", (0.06, 0.12, 0.18, 0.25, 0.35, 0.5, 1), defence="adversarial"
    ),
    "Randomised smoothing": _ladder("smoothing_noise", (0.12, 0.25, 0.35, 0.5, 0.7, 1, 1.4), defence="smoothing"),
    "Spectral normalisation": _ladder("lipschitz_bound", (100, 50, 20, 10, 5, 3, 1), defence="spectral"),
    "GCN-Jaccard": _ladder("jaccard_threshold", (-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3), defence="jaccard"),
    "SVD-GCN": _ladder("svd_rank", (500, 300, 150, 50, 30, 15, 5), defence="svd"),
    "RGCN": _ladder("weight_decay", _DECAYS, defence="rgcn"),
}
"""The middle rung of every other defence is its default strength, or a bound of 10 where it has none."""

_MIDDLE = 2 ** (TUNING_RUNS - 1) - 1


def defences_for(architecture: str) -> list[str]:
    return [name for name in LADDERS if name != "RGCN" or architecture == "gcn"]


@dataclass(frozen=True)
class Search:
    """The search of one defence, as far as `results` take it."""

    dataset: str
    architecture: str
    defence: str
    results: Results

    def _cell(self, rung: int, attack_options: dict[str, Any], seed: int = 0) -> Cell:
        schedule = OUR_SCHEDULE if self.defence == OURS else OTHER_SCHEDULE
        options = EVERY | schedule | LADDERS[self.defence][rung] | {"architecture": self.architecture, "seed": seed}
        return Cell(self.dataset, options, attack_options)

    @property
    def _reference(self) -> Cell:
        return replace(self, defence=PLAIN)._cell(_MIDDLE, TUNING_ATTACK)

    def _figures(self, rung: int) -> dict[str, Any] | None:
        return self.results.get(self._cell(rung, TUNING_ATTACK).key)

    def is_accurate(self, rung: int) -> bool:
        figures = self._figures(rung)
        assert figures is not None
        return bool(figures["accuracy"] >= self.results[self._reference.key]["accuracy"] - ALLOWED_DROP)

    def _rungs(self) -> list[int]:
        """Those that were tried, and then the next one if the search is not over."""
        rungs = [_MIDDLE]
        while len(rungs) < TUNING_RUNS and self._figures(rungs[-1]) and self._reference.key in self.results:
            stride = 2 ** (TUNING_RUNS - 1 - len(rungs))
            rungs.append(rungs[-1] + (stride if self.is_accurate(rungs[-1]) else -stride))
        return rungs

    def chosen(self) -> int | None:
        """None until the search is over. If no run is accurate enough, it is the most accurate."""
        tried = {rung: figures for rung in self._rungs() if (figures := self._figures(rung))}
        if len(tried) < TUNING_RUNS:
            return None
        if accurate := [rung for rung in tried if self.is_accurate(rung)]:
            return max(accurate, key=lambda rung: tried[rung]["attacked"])
        return max(tried, key=lambda rung: tried[rung]["accuracy"])

    def _test_cells(self, seeds: int) -> list[Cell]:
        rung = self.chosen()
        return [] if rung is None else [self._cell(rung, TEST_ATTACK, seed) for seed in range(seeds)]

    def tested(self) -> dict[int, dict[str, Any]]:
        """The figures on the test nodes, by seed."""
        cells = enumerate(self._test_cells(SEEDS))
        return {seed: self.results[cell.key] for seed, cell in cells if cell.key in self.results}

    def _check_cells(self) -> list[Cell]:
        return [replace(cell, attack=EVERY_ATTACK) for cell in self._test_cells(1) if cell.key in self.results]

    def lost_to_other_attacks(self) -> float | None:
        """How much lower the first seed's attacked accuracy is under the strongest of all methods, if that has run."""
        checks = [self.results[cell.key] for cell in self._check_cells() if cell.key in self.results]
        return self.tested()[0]["attacked"] - checks[0]["attacked"] if checks else None

    def next_cells(self, seeds: int, *, check: bool) -> Iterator[Cell]:
        """The cells that can be measured now."""
        cells = [self._reference, self._cell(self._rungs()[-1], TUNING_ATTACK), *self._test_cells(seeds)]
        return (cell for cell in cells + (self._check_cells() if check else []) if cell.key not in self.results)


@lru_cache(1)
def _graph(path: Path) -> Graph:
    """All seeds share the split of seed 0. Otherwise the nodes that chose a setting would test it under another."""
    graph = read_graph(path)
    assert graph.labels is not None
    return replace(graph, split=node_split(graph, graph.labels, seed=0))


def measure(cell: Cell, folder: Path, device: str, models: Path) -> dict[str, Any]:
    """`models` keeps each trained model, so that the one which wins its search is not trained again for the test."""
    began = time.perf_counter()
    graph = _graph(folder / f"{cell.dataset}.npz")
    file = models / hashlib.sha256(json.dumps([cell.dataset, cell.options], sort_keys=True).encode()).hexdigest()
    if not file.exists():
        save(fit(graph, Options(**cell.options), device=device), file)
    assert cell.attack is not None
    result = attack(load(file), graph, AttackOptions(**cell.attack), device=device)
    (row,) = result.curve
    figures = result.clean | {"certified": row["certified_accuracy"], "attacked": row["attacked_accuracy"]}
    return asdict(cell) | {"figures": figures, "seconds": round(time.perf_counter() - began)}
