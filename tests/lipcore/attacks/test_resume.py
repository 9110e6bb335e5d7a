"""Attacks that stop at a checkpoint and resume."""

import numpy as np
import pytest

from lipcore import AttackOptions, Options, attack, fit, read_graph
from lipcore.models import examples
from tests.lipcore.stops import MemoryCheckpoints, with_stops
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
    uninterrupted = []
    interrupted = []
    expected = attack(model, graph, options, device="cpu", progress=uninterrupted.append)
    resumed, stops = with_stops(
        lambda checkpoints: attack(
            model, graph, options, device="cpu", progress=interrupted.append, checkpoints=checkpoints
        )
    )
    assert interrupted == uninterrupted and content(resumed) == content(expected)
    assert np.any(expected.delta(0))
    return stops


def test_an_attack_resumes_from_every_certificate_and_run():
    stops = check_resuming(trained(), GRAPH, epsilons=[2, 0, 1], norm="linf", loss="ce", restarts=2)
    assert stops == 3 + 2 * 6


def test_an_attack_through_noise_resumes():
    model = trained(defence="smoothing", lipschitz_bound=None)
    assert check_resuming(model, GRAPH, epsilons=[20], method="smooth") == 3


def test_an_attack_on_several_batches_of_snapshots_resumes(monkeypatch):
    model = trained(WAVES, window=2, epochs=3)
    monkeypatch.setattr(examples, "_BATCH_ENTRIES", 2 * WAVES.nodes * model.network.widest)
    assert check_resuming(model, WAVES, epsilons=[1, 2], method="smooth", snapshots=[10, 20, 30]) == 2 * (3 + 2)


@pytest.mark.parametrize("other", ["model", "data", "options"])
def test_the_state_of_another_attack_is_ignored(other, caplog):
    quick = {"norm": "linf", "method": "pgd", "steps": 2, "nodes": "all"}
    arguments = {"model": trained(), "data": GRAPH, "options": AttackOptions(epsilons=[1], **quick)}
    alternatives = {
        "model": trained(seed=1),
        "data": communities(45, seed=1),
        "options": AttackOptions(epsilons=[2], **quick),
    }
    checkpoints = MemoryCheckpoints()
    attack(**arguments | {other: alternatives[other]}, checkpoints=checkpoints)
    assert content(attack(**arguments, checkpoints=checkpoints)) == content(attack(**arguments))
    assert "The checkpoint is ignored" in caplog.text
