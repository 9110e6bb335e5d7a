"""The schedules that a large graph gets by default."""

import pytest
import torch

from lipcore import Options, fit
from lipcore.training.setup import hyperparameters
from tests.lipcore.stops import MemoryCheckpoints
from tests.samples import communities


@pytest.fixture(autouse=True)
def every_graph_is_large(monkeypatch):
    monkeypatch.setattr(hyperparameters, "_LARGE_GRAPH_NODES", 90)


def test_a_large_graph_gets_the_short_schedule_by_default_and_records_it():
    model = fit(communities(), Options(lipschitz_bound=3), device="cpu")
    assert model.options.patience == 60
    assert torch.equal(fit(communities(), model.options, device="cpu").network.tensors[0], model.network.tensors[0])
    assert fit(communities(), Options(lipschitz_bound=3, epochs=1), device="cpu").options.patience == 200


class EnoughError(Exception):
    pass


def first_two_runs(checkpoints=None, **options):
    """The first report of each of the first two runs that a search trains."""
    reports = {}

    def note(report):
        reports.setdefault(report.stage, report)
        if len(reports) == 2:
            raise EnoughError

    with pytest.raises(EnoughError):
        fit(communities(), Options(**options), device="cpu", progress=note, checkpoints=checkpoints)
    return list(reports.values())


@pytest.mark.parametrize(
    ("options", "epochs"),
    [
        ({"weights": "signed"}, [200, 60]),
        ({"weights": "nonnegative"}, [200, 60]),
        ({"weights": "orthogonal", "hidden": [8]}, [80, 50]),
        ({"weights": "orthogonal", "hidden": [8], "adversarial_epsilon": 0.1}, [120, 75]),
        ({"weights": "signed", "epochs": 40}, [40, 15]),
    ],
)
def test_the_epochs_of_a_search(options, epochs):
    assert [report.epochs for report in first_two_runs(**options)] == epochs


def test_a_search_starts_again_if_its_warm_starts_have_changed(monkeypatch):
    checkpoints = MemoryCheckpoints()
    options = {"weights": "orthogonal", "hidden": [4]}
    first_two_runs(checkpoints, **options)
    assert "no constraint" not in first_two_runs(MemoryCheckpoints(checkpoints.states[-1]), **options)[0].stage
    monkeypatch.setitem(hyperparameters._QUICK_ORTHOGONAL_RUNS, "warm", (49, 0.02))
    assert "no constraint" in first_two_runs(MemoryCheckpoints(checkpoints.states[-1]), **options)[0].stage


def test_a_search_brackets_its_last_good_bound_within_a_quarter():
    free, *rows = fit(communities(), Options(weights="signed", hidden=[4]), device="cpu").training.sweep
    good = {row["lipschitz_bound"] for row in rows if row["validation_score"] >= 0.97 * free["validation_score"]}
    bad = {row["lipschitz_bound"] for row in rows} - good
    assert 1 < min(good) / max(bad) < 1.25
