"""One model on one fold of one data set."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lipcore import Graph, Model, Options, predict, read_graph
from lipcore.graph.arrays import Ints
from lipcore.graph.graph import TEST, TRAIN, VALIDATION
from lipcore.networks.base import CPU, Network
from lipcore.training.finish import finish
from lipcore.training.fit import fit_plan
from lipcore.training.loop import new_weights, train
from lipcore.training.objectives.lagrangian import CONSTRAINT_FUNCTIONS
from lipcore.training.objectives.mini_batches import MiniBatch, MiniBatchObjective, parts
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan, plan_training

METHODS: dict[str, dict[str, Any]] = {
    "LP-GNN": {},
    "Multilayer LP-GNN": {"hidden": [16, 16]},
    "Scarselli": {"solver": "fixed_point"},
}
UNCONSTRAINED: dict[str, Any] = {"lipschitz_bound": None, "aggregation": "sum"}
SLOWER = "slower states"
LONGER = "more steps"
SETTINGS: dict[str | None, dict[str, Any]] = {
    None: {},
    SLOWER: {"state_learning_rate": 1e-5},
    LONGER: {"batch_size": 8, "epochs": 120},
}

_SUBGRAPH = {"LP-GNN": (96.3, 0.9), "Scarselli": (95.9, 0.6)}
_CLIQUE = {"LP-GNN": (93.1, 2.2), "Scarselli": (91.9, 1.1)}
PUBLISHED: dict[str, dict[str, tuple[float, float]]] = {
    **{f"lpgnn/subgraph-{size}": _SUBGRAPH for size in ("10-5", "15-7", "30-15")},
    **{f"lpgnn/clique-{size}": _CLIQUE for size in ("10-5", "15-7")},
    **{
        f"tu/{name}": dict(zip(METHODS, figures, strict=True))
        for name, figures in {
            "mutag": [(87.7, 6.5), (89.4, 7.2), (88.8, 11.5)],
            "proteins": [(75.7, 4.5), (77.2, 3.9), (76.4, 4.4)],
            "ptc": [(61.7, 6.8), (67.9, 7.2), (61.2, 8.5)],
            "nci1": [(64.5, 2.2), (69.0, 1.7), (51.5, 2.6)],
            "imdb-binary": [(71.2, 4.7), (76.2, 3.2), (60.9, 5.7)],
            "imdb-multi": [(46.6, 3.7), (50.8, 2.0), (41.1, 3.8)],
        }.items()
    },
}
"""Accuracy in percent, and its standard deviation."""

FUNCTIONS = tuple(CONSTRAINT_FUNCTIONS)
COMPARED = ("lpgnn/subgraph-15-7", "lpgnn/clique-15-7", "tu/mutag")
"""The data sets on which all constraint functions are run."""

EXAMINED = {
    ("lpgnn/subgraph-30-15", "LP-GNN"): (LONGER,),
    ("lpgnn/subgraph-30-15", "Scarselli"): (LONGER,),
    ("tu/ptc", "Multilayer LP-GNN"): (SLOWER,),
    ("tu/imdb-binary", "Multilayer LP-GNN"): (SLOWER,),
}
"""The other settings that are run where a published figure is missed."""

_LARGEST_DEGREE = 64


@dataclass(frozen=True)
class Cell:
    dataset: str
    """Its path in the data folder, without the ending."""
    method: str
    certified: bool
    fold: int
    """Where the data set has one fixed split, this is only the seed."""
    constraint_function: str | None = None
    setting: str | None = None


def load(path: Path, fold: int) -> Graph:
    """The published fold is the test, and the next one is the validation.

    Where all nodes have the same features, their degrees stand in, as in Xu et al., "How Powerful are Graph Neural
    Networks?".
    """
    arrays = dict(np.load(path))
    if (folds := arrays.pop("fold", None)) is not None:
        after = (fold + 1) % (folds.max() + 1)
        arrays["split"] = np.select([folds == fold, folds == after], [TEST, VALIDATION], TRAIN)
    if not np.ptp(arrays["x"], axis=0).any():
        degrees = np.bincount(arrays["edge_index"][0], minlength=len(arrays["x"]))
        arrays["x"] = np.eye(_LARGEST_DEGREE + 1, dtype=np.float32)[np.minimum(degrees, _LARGEST_DEGREE)]
    return read_graph(arrays)


def _only(graph: Graph, graphs: Ints) -> Graph:
    ((_, nodes, edges),) = parts(graph.edges, graph.graph_of_node, [graphs])
    return Graph(x=graph.x[nodes], edges=edges, graph_index=np.searchsorted(graphs, graph.graph_of_node[nodes]))


def _train_unconstrained(plan: TrainingPlan) -> tuple[Model, dict[str, Any]]:
    """The test accuracy after every epoch is recorded for the usual protocol. It decides nothing."""
    objective = plan.architecture.new_objective(plan, CPU)
    hyperparameters = hyperparameters_for(plan, "signed")
    assert isinstance(objective, MiniBatchObjective)
    test = objective.blocks(TEST)
    curve = []

    def accuracy(network: Network, blocks: list[MiniBatch]) -> float:
        return round(float(objective.assess(network, blocks, torch.zeros(())).validation_score), 4)

    def watch(network: Network) -> None:
        curve.append(accuracy(network, test))

    run = train(objective, new_weights(objective, hyperparameters), hyperparameters, limit=None, watch=watch)
    training = accuracy(run.network, objective.blocks(TRAIN))
    model = finish(plan, hyperparameters, run.network, limit=None)
    return model, {"training": training, "validation": run.validation_score, "curve": curve}


def measure(cell: Cell, data: Path, **changes: Any) -> dict[str, Any]:
    """A certified model has the default options, so "auto" chooses its bound."""
    graph = load(data / f"{cell.dataset}.npz", cell.fold)
    settings = METHODS[cell.method] | ({} if cell.certified else UNCONSTRAINED) | SETTINGS[cell.setting] | changes
    options = Options(
        architecture="equilibrium", constraint_function=cell.constraint_function, seed=cell.fold, **settings
    )
    began = time.perf_counter()
    plan = plan_training(graph, options)
    if cell.certified:
        model = fit_plan(plan, device="cpu", progress=None)
        assert model.training is not None
        details = {
            "bound": model.options.lipschitz_bound,
            "sweep": [[row["lipschitz_bound"], round(row["validation_score"], 4)] for row in model.training.sweep],
        }
    else:
        model, details = _train_unconstrained(plan)
    seconds = time.perf_counter() - began
    split = plan.examples.split[0]
    truth = plan.labels.values[0]
    answer = predict(model, _only(graph, plan.units(TEST)), device="cpu")
    assert answer.scores is not None and answer.radius is not None and answer.solver is not None
    return {
        **asdict(cell),
        "accuracy": float((answer.scores.argmax(axis=1) == truth[split == TEST]).mean()),
        "majority": float((truth[split == TEST] == np.bincount(truth[split == TRAIN]).argmax()).mean()),
        "radius": float(np.median(answer.radius)),
        "q": answer.solver.q,
        "converged": answer.solver.converged,
        "seconds": round(seconds, 1),
        **details,
    }
