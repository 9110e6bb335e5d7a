import numpy as np
import pytest

from lipcore import AttackOptions, InputError, Options, attack, fit, split_of
from lipcore.models.storage import to_bytes
from lipcore.training.setup.warm_start import plan_from
from tests.lipcore.training import trainers
from tests.oracle import Dense
from tests.samples import communities, molecules, waves


def with_a_fragile_feature():
    """Feature 0 tells the class without fail but by a small margin, and feature 1 by a wide margin with noise."""
    random = np.random.default_rng(0)
    y = np.arange(150) % 2
    x = (2 * y[:, None] - 1) * [0.1, 2] + random.normal(size=(150, 2)) * [0.01, 1.2]
    return {"x": x, "edges": [], "y": y}


FRAGILE = with_a_fragile_feature()
LINEAR = {"hidden": [], "lipschitz_bound": 30, "epochs": 60, "learning_rate": 0.1, "weight_decay": 0}


def attacked_accuracy(model):
    options = AttackOptions(epsilons=[0.4 * 150**0.5], nodes="all", method="smooth", steps=20)
    (row,) = attack(model, FRAGILE, options).curve
    return row["attacked_accuracy"]


def test_it_withstands_an_attack_that_breaks_the_plain_model_also_from_init():
    plain = fit(FRAGILE, Options(**LINEAR))
    cold = fit(FRAGILE, Options(**LINEAR, adversarial_epsilon=0.4))
    warm = fit(FRAGILE, Options(**LINEAR, adversarial_epsilon=0.4), init=plain)
    assert attacked_accuracy(plain) < 0.5
    assert min(attacked_accuracy(cold), attacked_accuracy(warm)) > 0.65


@pytest.mark.parametrize("trusted", [None, [1]])
def test_the_losses_are_those_of_the_worst_attack_in_the_users_units(trusted):
    """With no edges and one linear layer, the worst attack on the squared error has a closed form."""
    x = FRAGILE["x"]
    graph = {"x": x, "edges": [], "y": x @ [[3.0], [1.0]]}
    scale = np.array([0.5, 4])
    reports = []
    options = Options(**LINEAR | {"epochs": 0}, adversarial_epsilon=0.2, input_scale=scale, trusted_features=trusted)
    model = fit(graph, options, progress=reports.append)
    dense = Dense.of(to_bytes(model), graph)
    slope = dense.jacobian_norm(dense.units(x), trusted or ())
    rows = split_of(model, graph)
    variance = graph["y"][rows["train"]].var()
    for part, loss in (("train", reports[0].loss), ("validation", reports[0].validation_loss)):
        rmse = np.sqrt(np.mean((dense(x) - graph["y"])[rows[part]] ** 2))
        assert loss == pytest.approx((rmse**2 + (rmse + 0.2 * slope) ** 2) / 2 / variance, rel=1e-4)


def test_only_training_labels_reach_the_weights():
    graph = communities() | {"split": np.arange(90) // 30}
    losses = []
    for labels in (graph["y"], graph["y"][:30] + [0] * 60):
        reports = []
        fit(graph | {"y": labels}, Options(lipschitz_bound=3, adversarial_epsilon=1, epochs=5), progress=reports.append)
        losses.append([report.loss for report in reports])
    assert losses[0] == losses[1]


def test_auto_keeps_the_model_that_certifies_most_at_the_budget():
    graph = communities(60)
    options = Options(architecture="sage", hidden=[4], adversarial_epsilon=0.5, epochs=24, learning_rate=0.1)
    model = fit(graph, options)
    sweep = model.training.sweep
    (kept,) = [row for row in sweep if row["chosen"]]
    budget = 0.5 * len(split_of(model, graph)["validation"]) ** 0.5
    (row,) = attack(model, graph, AttackOptions(epsilons=[budget], nodes="validation", method="smooth", steps=20)).curve
    assert {row["weights"] for row in sweep} == {"signed", "orthogonal"}
    assert kept["certified_score"] == max(row["certified_score"] or 0 for row in sweep)
    assert 0 < kept["certified_score"] == row["certified_accuracy"] <= row["attacked_accuracy"]


def test_auto_for_numbers_keeps_the_least_certified_error():
    options = Options(hidden=[], weights="signed", adversarial_epsilon=0.5, epochs=24, learning_rate=0.1)
    sweep = fit(trainers.REGRESSION_GRAPH, options).training.sweep
    (kept,) = [row for row in sweep if row["chosen"]]
    assert kept["validation_score"] < kept["certified_score"] == min(row["certified_score"] or np.inf for row in sweep)


def test_init_keeps_the_budget_unless_it_is_taken_away():
    first = fit(trainers.GRAPH, Options(lipschitz_bound=3, adversarial_epsilon=0.5, epochs=0))
    for given, expected in (({}, 0.5), ({"adversarial_epsilon": None}, None), ({"defence": "spectral"}, None)):
        assert plan_from(first, trainers.GRAPH, given).options.adversarial_epsilon == expected


@pytest.mark.parametrize(("graph", "words"), [(waves(40), "one snapshot"), (molecules(24), "node tasks")])
def test_it_is_refused_where_it_would_be_ignored(graph, words):
    with pytest.raises(InputError, match=f"adversarial_epsilon is 0.5, and is for {words}"):
        fit(graph, Options(adversarial_epsilon=0.5))
