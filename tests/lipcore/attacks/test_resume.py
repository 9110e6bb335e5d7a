"""Attacks that stop at a checkpoint and go on."""

import numpy as np
import pytest

from lipcore import AttackOptions, Options, attack, fit, read_graph
from lipcore.models import examples
from tests.lipcore.stops import Shelf, with_stops
from tests.samples import communities, waves

GRAPH = read_graph(communities(45))
WAVES = read_graph(waves(40))


def trained(graph=GRAPH, **options):
    return fit(graph, Options(**{"lipschitz_bound": 3, "epochs": 30, "hidden": [4]} | options), device="cpu")


def content(result):
    curve = [{name: row[name] for name in row if name != "certificate_seconds"} for row in result.curve]
    return curve, result.clean, [result.delta(row).tobytes() for row in range(len(curve))]


def check_resuming(model, graph, **options):
    """Stopped at every checkpoint, it finds the same and takes each step once. It gives the number of stops."""
    options = AttackOptions(steps=3, **options)
    straight = []
    broken = []
    whole = attack(model, graph, options, device="cpu", progress=straight.append)
    resumed, stops = with_stops(
        lambda shelf: attack(model, graph, options, device="cpu", progress=broken.append, checkpoints=shelf)
    )
    assert broken == straight and content(resumed) == content(whole)
    assert np.any(whole.delta(0))
    return stops


def test_an_attack_goes_on_from_every_certificate_and_run():
    stops = check_resuming(trained(), GRAPH, epsilons=[2, 0, 1], norm="linf", loss="ce", restarts=2)
    assert stops == 3 + 2 * 6


def test_an_attack_through_noise_goes_on():
    model = trained(defence="smoothing", lipschitz_bound=None)
    assert check_resuming(model, GRAPH, epsilons=[20], method="smooth") == 3


def test_an_attack_on_several_batches_of_snapshots_goes_on(monkeypatch):
    model = trained(WAVES, window=2, epochs=3)
    monkeypatch.setattr(examples, "_BATCH_ENTRIES", 2 * WAVES.nodes * model.network.widest)
    assert check_resuming(model, WAVES, epsilons=[1, 2], method="smooth", snapshots=[10, 20, 30]) == 2 * (3 + 2)


@pytest.mark.parametrize("other", ["model", "data", "options"])
def test_the_state_of_another_attack_is_ignored(other, caplog):
    quick = {"norm": "linf", "method": "pgd", "steps": 2, "nodes": "all"}
    ours = {"model": trained(), "data": GRAPH, "options": AttackOptions(epsilons=[1], **quick)}
    theirs = {
        "model": trained(seed=1),
        "data": communities(45, seed=1),
        "options": AttackOptions(epsilons=[2], **quick),
    }
    shelf = Shelf()
    attack(**ours | {other: theirs[other]}, checkpoints=shelf)
    assert content(attack(**ours, checkpoints=shelf)) == content(attack(**ours))
    assert "The checkpoint is ignored" in caplog.text
