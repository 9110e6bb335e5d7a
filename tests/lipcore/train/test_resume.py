"""Training that stops at a checkpoint and goes on."""

import numpy as np
import pytest

from lipcore import Options, fit, read_graph
from lipcore.models.storage import to_bytes
from tests.lipcore.stops import Shelf, with_stops
from tests.samples import communities, flows, molecules, waves

GRAPH, MOLECULES = read_graph(communities(45)), read_graph(molecules(24))
NUMBERS = read_graph(communities(45) | {"y": np.array(communities(45)["x"])[:, :2]})
WAVES, FLOWS = read_graph(waves(40)), read_graph(flows(60))

USUAL = {"lipschitz_bound": 1, "epochs": 6, "hidden": [4], "learning_rate": 0.1}
EQUILIBRIUM = {"architecture": "equilibrium", "hidden": [3, 2], "message_width": 4, "batch_size": 8, "epochs": 4}
FREE = {"lipschitz_bound": None}

TRAINERS = {
    "signed": (GRAPH, {}),
    "nonnegative": (NUMBERS, {"weights": "nonnegative", "architecture": "poly", "lipschitz_bound": 0.3}),
    "orthogonal": (GRAPH, {"weights": "orthogonal", "trusted_features": [1]}),
    "stopping early": (NUMBERS, {**FREE, "learning_rate": 1, "patience": 4, "epochs": 100}),
    "forecast": (WAVES, {"window": 2, "batch_size": 8}),
    "linear path": (FLOWS, {"linear_path": True, "hops": [0, 1], "output_scale": "standard", "epochs": 3}),
    "graph task": (MOLECULES, {"batch_size": 4}),
    "adversarial": (GRAPH, {"defence": "adversarial"}),
    "spectral": (GRAPH, {"defence": "spectral"}),
    **{name: (GRAPH, {"defence": name, **FREE, "epochs": 3}) for name in ("smoothing", "jaccard", "svd", "rgcn")},
    "lagrangian": (MOLECULES, EQUILIBRIUM),
    "fixed point": (MOLECULES, {**EQUILIBRIUM, "solver": "fixed_point"}),
}


def check_resuming(graph, options, *, every=1, init=None):
    """Stopped again and again, it gives the same file and reports each epoch once, with the same figures."""
    options, straight, broken = Options(**options), [], []
    whole = fit(graph, options, init=init, device="cpu", progress=straight.append)
    resumed, stops = with_stops(
        lambda shelf: fit(graph, options, init=init, device="cpu", progress=broken.append, checkpoints=shelf),
        every=every,
    )
    assert broken == straight and stops == len(straight) // every > 1
    assert to_bytes(resumed) == to_bytes(whole)
    return whole


@pytest.mark.parametrize("trainer", TRAINERS)
def test_each_trainer_goes_on_from_every_epoch(trainer):
    graph, options = TRAINERS[trainer]
    model = check_resuming(graph, USUAL | options)
    assert (model.training.epochs < model.options.epochs) == (trainer == "stopping early")


def test_a_warm_start_goes_on():
    first = fit(GRAPH, Options(**USUAL | FREE))
    check_resuming(GRAPH, USUAL, init=first)


@pytest.mark.parametrize(
    ("graph", "options", "every"),
    [(GRAPH, {"epochs": 8}, 3), (WAVES, {"window": 2, "epochs": 4}, 2), (MOLECULES, EQUILIBRIUM | {"epochs": 3}, 4)],
    ids=["both kinds of weights", "forecast", "lagrangian"],
)
def test_a_sweep_trains_no_finished_model_again(graph, options, every):
    model = check_resuming(graph, USUAL | {"lipschitz_bound": "auto"} | options, every=every)
    assert len(model.training.sweep) > 2


def test_saving_changes_nothing_and_a_finished_training_runs_no_epoch():
    options, shelf, reports = Options(**USUAL), Shelf(), []
    whole = to_bytes(fit(GRAPH, options, device="cpu"))
    assert to_bytes(fit(GRAPH, options, device="cpu", checkpoints=shelf)) == whole
    assert to_bytes(fit(GRAPH, options, device="cpu", checkpoints=shelf, progress=reports.append)) == whole
    assert len(shelf.states) == 7 and not reports


@pytest.mark.parametrize("other", ["options", "graph", "init"])
def test_the_state_of_another_training_is_ignored(other, caplog):
    models = [fit(GRAPH, Options(**USUAL, seed=seed)) for seed in (1, 2)]
    ours = {"data": GRAPH, "options": Options(**USUAL), "init": models[0], "device": "cpu"}
    changes = {
        "options": {"options": Options(**USUAL, weight_decay=0.1)},
        "graph": {"data": communities(45, seed=1)},
        "init": {"init": models[1]},
    }
    shelf, reports = Shelf(), []
    fit(**ours | changes[other], checkpoints=shelf)
    model = fit(**ours, checkpoints=Shelf(shelf.states[3]), progress=reports.append)
    assert to_bytes(model) == to_bytes(fit(**ours)) and reports[0].epoch == 0
    assert "is for other data, other options, another model" in caplog.text
