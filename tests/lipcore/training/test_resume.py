"""Training that stops at a checkpoint and goes on."""

import pytest

from lipcore import Options, fit
from lipcore.models.storage import to_bytes
from tests.lipcore.stops import Shelf, with_stops
from tests.lipcore.training.trainers import EQUILIBRIUM, FREE, GRAPH, MOLECULES, TRAINERS, USUAL, WAVES
from tests.samples import communities


def check_resuming(graph, options, *, every=1, init=None):
    """Stopped again and again, it gives the same file and reports each epoch once, with the same figures."""
    options = Options(**options)
    straight = []
    broken = []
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
    options = Options(**USUAL)
    shelf = Shelf()
    reports = []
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
    shelf = Shelf()
    reports = []
    fit(**ours | changes[other], checkpoints=shelf)
    model = fit(**ours, checkpoints=Shelf(shelf.states[3]), progress=reports.append)
    assert to_bytes(model) == to_bytes(fit(**ours)) and reports[0].epoch == 0
    assert "is for other data, other options, another model" in caplog.text
