"""Predictions say when their input is unlike the training data, and why."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCN

from lipcore import InputError, Options, fit, from_pyg, predict, read_graph
from lipcore.familiarity import with_input_profile
from lipcore.familiarity.detection import examine, screen
from lipcore.inference.inputs import match_sent
from lipcore.inference.predict import run_predictions
from lipcore.inference.request import PredictionRequest
from lipcore.models.model import function_hash
from lipcore.models.storage import METADATA_KEY, from_bytes, to_bytes
from tests.samples import communities, molecules, ring, waves

BUSES = 30
WIDE = {"tolerance": {"absolute": 0.01}, "limits": {"min": -1e12, "max": 1e12}, "coverage": 0.9}


def grid(snapshots, seed):
    """Generation at the first 5 buses follows a daily cycle of the loads at the others."""
    random = np.random.default_rng(seed)
    level = 1 + 0.3 * np.sin(np.arange(snapshots) * np.pi / 12)[:, None]
    generates = np.arange(BUSES) < 5
    p = np.where(generates, 170, -np.linspace(5, 55, BUSES)) * level * random.normal(1, 0.03, (snapshots, BUSES))
    q = np.where(generates, 0, 0.3 * p * random.normal(1, 0.03, p.shape))
    x = np.stack([p, q, generates + 0 * p], axis=-1)
    return {"x": x, "y": 1 + p[..., None] / 1e3, **ring(BUSES), "feature_names": ["p_mw", "q_mvar", "is_pv"]}


@cache
def grid_model():
    return fit(grid(300, seed=0), Options(epochs=1))


@cache
def road_model():
    return fit(waves(nodes=24), Options(epochs=1, window=4, horizon=1))


def ask_grid(x, **options):
    return predict(grid_model(), {"x": x, **ring(BUSES), "feature_names": ["p_mw", "q_mvar", "is_pv"]}, **options)


def ask_roads(x, **options):
    return predict(
        road_model(), {"x": np.where(np.isnan(x), None, x).tolist(), **ring(24), "directed": True}, **options
    )


NEW = grid(48, seed=1)["x"]
SPEEDS = waves(60, nodes=24, seed=1)["x"]


def with_reading(x, where, value):
    x = x.copy()
    x[where] = value
    return x


def test_new_snapshots_of_the_same_system_are_ordinary():
    answer = ask_grid(NEW, **WIDE)
    assert answer.unfamiliar.tolist() == [False] * len(NEW)
    assert answer.unfamiliar_nodes == [[]] * len(NEW)
    assert (answer.statistical.verdict == "within").all()
    assert not any(ask_roads(SPEEDS, snapshot=end).unfamiliar for end in range(10, 60))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: x * [1e3, 1e3, 1], "'p_mw' and 'q_mvar' are about 1000 times those of training: kW for MW"),
        (lambda x: x * [1e-3, 1e-3, 1], "MW for kW"),
        (lambda x: x * [-1, -1, 1], "a flipped sign"),
        (lambda x: x[..., [1, 0, 2]], "swapped columns"),
        (lambda x: x[:, np.random.default_rng(0).permutation(BUSES)], "shuffled"),
        (lambda x: np.where(x < 0, 1.3 * x, x), "do not fit together"),
        (lambda x: with_reading(x, np.s_[:, 7, 2], 1), "node 'n7' reads 1 for 'is_pv'"),
    ],
)
def test_a_mistake_in_a_grid_is_flagged_with_its_cause(mistake, cause):
    answer = ask_grid(mistake(NEW), **WIDE)
    assert answer.unfamiliar.all()
    assert cause in answer.warnings[0]
    assert (answer.statistical.verdict == "undecided").all()
    assert (answer.verdict == "within").all()


@pytest.mark.parametrize(("factor", "cause"), [(1.609344, "km/h for mph"), (0.44704, "m/s for mph"), (-1, "sign")])
@pytest.mark.parametrize("steps", [np.s_[:], np.s_[-3]])
def test_a_wrong_unit_in_any_step_of_a_window_is_flagged(factor, cause, steps):
    answer = ask_roads(with_reading(SPEEDS, steps, factor * SPEEDS[steps]))
    assert answer.unfamiliar is True
    assert cause in answer.warnings[0]


def test_a_far_larger_unit_is_flagged_where_readings_straddle_zero():
    x = np.random.default_rng(0).normal(size=(120, 8, 1))
    model = fit({"x": x[:100], "y": 2 * x[:100], **ring(8)}, Options(epochs=1))
    assert not predict(model, {"x": x[100:], **ring(8)}).unfamiliar.any()
    assert predict(model, {"x": x[100:] / 1e3, **ring(8)}).unfamiliar.all()


def test_incidents_are_seldom_flagged_and_do_not_hide_shuffled_sensors():
    random = np.random.default_rng(0)
    incidents = (random.random((500, 100)) < 0.3) * (random.random((500, 1)) < 0.05) * random.pareto(3, (500, 1))
    x = (np.linspace(55, 65, 100) + random.normal(0, 2, (500, 100)) - 12 * incidents.clip(max=1))[..., None]
    model = fit({"x": x[:400], "y": x[:400], **ring(100)}, Options(epochs=1))
    assert predict(model, {"x": x[400:], **ring(100)}).unfamiliar.mean() <= 0.03
    shuffled = predict(model, {"x": x[400:, random.permutation(100)], **ring(100)})
    assert shuffled.unfamiliar.all()
    assert "shuffled" in shuffled.warnings[0]


def test_each_snapshot_is_judged_alone():
    answer = ask_grid(with_reading(NEW, 5, NEW[5] * [1e3, 1e3, 1]), **WIDE)
    assert np.flatnonzero(answer.unfamiliar).tolist() == [5]
    assert np.flatnonzero((answer.statistical.verdict == "undecided").any(axis=(1, 2))).tolist() == [5]
    assert "1 of 48 snapshots" in answer.warnings[0]


@pytest.mark.parametrize(("reading", "in_doubt"), [(0, [9]), (255, [9]), (65535, range(24))])
def test_one_broken_sensor_is_named_and_does_not_condemn_the_snapshot(reading, in_doubt):
    answer = ask_roads(with_reading(SPEEDS, np.s_[:, 9], reading), **WIDE)
    assert answer.unfamiliar is False
    assert answer.unfamiliar_nodes == ["n9"]
    assert f"node 'n9' reads {reading}" in answer.warnings[0]
    assert np.flatnonzero(answer.statistical.verdict == "undecided").tolist() == list(in_doubt)


def test_missing_readings_are_no_evidence_and_hide_nothing():
    tolerance = {"faulty_range": [0, 200]}
    gaps = with_reading(SPEEDS, np.s_[:, :8], np.nan)
    ordinary = ask_roads(gaps, tolerance=tolerance)
    assert (ordinary.unfamiliar, ordinary.unfamiliar_nodes) == (False, [])
    assert ask_roads(1.6 * gaps, tolerance=tolerance).unfamiliar


def test_requests_that_are_answered_together_keep_their_own_findings():
    inputs = [SPEEDS[-4:], 1.6 * SPEEDS[-4:], with_reading(SPEEDS[-4:], np.s_[0, 3], 0)]
    graphs = [read_graph({"x": x, **ring(24), "directed": True}) for x in inputs]
    requests = [PredictionRequest(match_sent(road_model(), graph), {}) for graph in graphs]
    answers = run_predictions(requests, torch.device("cpu"))
    assert [one.unfamiliar for one in answers] == [False, True, False]
    assert [one.unfamiliar_nodes for one in answers] == [ask_roads(x).unfamiliar_nodes for x in inputs]


def measurements(nodes, seed):
    random = np.random.default_rng(seed)
    x = np.stack([random.normal(50, 5, nodes), random.lognormal(0, 1, nodes), random.normal(size=nodes)], axis=1)
    return {"x": x, "y": x[:, :1] / 7, **ring(nodes), "feature_names": ["speed", "flow", "slope"]}


@cache
def regression_model():
    return fit(measurements(300, seed=0), Options(epochs=1))


def imported(graph):
    data = Data(x=torch.tensor(graph["x"]), edge_index=torch.tensor(graph["edges"]).T)
    return from_pyg(GCN(4, 8, 2, 3).eval(), data=data)


TASKS = {
    "classes": (lambda: fit(communities(), Options(epochs=1)), lambda size, seed: communities(size, seed=seed)),
    "numbers": (regression_model, measurements),
    "graphs": (lambda: fit(molecules(), Options(epochs=1)), molecules),
    "equilibrium": (
        lambda: fit(communities(), Options(epochs=1, architecture="equilibrium")),
        lambda size, seed: communities(size, seed=seed),
    ),
    "imported": (lambda: imported(communities()), lambda size, seed: communities(size, seed=seed)),
}


@pytest.mark.parametrize("task", TASKS)
def test_every_task_tells_a_new_graph_from_a_wrong_unit(task):
    train, sample = TASKS[task]
    model = train()
    for seed, size in enumerate([1, 2, 3, 5, 10, 30, 200], start=1):
        graph = {name: value for name, value in sample(size, seed).items() if name != "y"}
        assert predict(model, graph).unfamiliar is False
        for factor in (1e3, 1e-3):
            assert predict(model, graph | {"x": factor * np.array(graph["x"])}).unfamiliar is True


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fixed_nodes", [False, True])
def test_the_order_of_rows_and_columns_changes_nothing(seed, fixed_nodes):
    random = np.random.default_rng(seed)
    model = grid_model() if fixed_nodes else regression_model()
    x = NEW[seed] if fixed_nodes else measurements(BUSES, seed + 1)["x"]
    rows = random.permutation(BUSES)
    columns = random.permutation(3)
    graph = {**ring(BUSES), "feature_names": list(model.feature_names)}
    moved = {
        "edges": np.argsort(rows)[graph["edges"]].tolist(),
        "node_ids": [graph["node_ids"][row] for row in rows],
        "feature_names": [graph["feature_names"][column] for column in columns],
    }
    for sent in (x, x * [1e3, 1, 1], with_reading(x, (11, 0), 400), with_reading(x, np.s_[:, 0], 999)):
        one = predict(model, graph | {"x": sent})
        other = predict(model, moved | {"x": sent[rows][:, columns]})
        assert (one.unfamiliar, one.unfamiliar_nodes) == (other.unfamiliar, other.unfamiliar_nodes)
        assert one.warnings == other.warnings


def test_a_large_graph_is_tested_to_its_last_row_whichever_nodes_are_asked_for():
    graph = measurements(90_011, seed=1)
    graph["x"][:, 1] = graph["x"][:, 1].clip(max=10)
    graph["x"][-1, 0] = 500
    stored = read_graph(graph)
    for _ in range(2):
        answer = predict(regression_model(), stored, nodes=[0])
        assert (answer.unfamiliar, answer.unfamiliar_nodes) == (False, ["n90010"])


@pytest.mark.parametrize("fixed_nodes", [False, True])
def test_the_quick_screen_clears_nothing_that_the_closer_look_would_report(fixed_nodes):
    random = np.random.default_rng(0)
    profile = (grid_model() if fixed_nodes else regression_model()).input_profile
    cleared = 0
    for seed in range(200):
        x = (NEW[seed % len(NEW)] if fixed_nodes else measurements(seed + 1, seed)["x"])[None].copy()
        x[0, random.random(x.shape[1]) < random.random() ** 3, random.integers(2)] *= random.lognormal(0, 0.5)
        if screen(profile, x)[0]:
            cleared += 1
            finding = examine(profile, x)
            assert not finding.unfamiliar
            assert not len(finding.nodes)
    assert 20 < cleared < 195


def test_the_test_part_does_not_shape_the_profile():
    data = grid(300, seed=0)
    data["x"][240:] *= 1e3
    tensors = with_input_profile(grid_model(), read_graph(data)).input_profile.tensors
    np.testing.assert_equal(tensors, grid_model().input_profile.tensors)


def test_a_model_without_a_profile_cannot_tell_and_can_be_given_one_without_changing_its_file():
    content = to_bytes(replace(grid_model(), input_profile=None))
    graph = grid(1, seed=2)
    graph["x"] *= [1e3, 1e3, 1]
    bare = from_bytes(content)
    profiled = with_input_profile(bare, read_graph(grid(300, seed=0)))
    assert predict(bare, graph).unfamiliar is None
    assert predict(profiled, graph).unfamiliar.all()
    assert to_bytes(profiled) == content
    assert function_hash(profiled) == function_hash(grid_model())


def test_the_profile_is_stored_with_the_model():
    loaded = from_bytes(to_bytes(grid_model()))
    np.testing.assert_equal(loaded.input_profile.tensors, grid_model().input_profile.tensors)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("nodes.noise", np.zeros_like),
        ("nodes.mean", lambda array: array[1:]),
        ("nodes.distance_limit", lambda array: array * np.nan),
        ("features.reading_limits", lambda array: array[::-1].copy()),
    ],
)
def test_a_damaged_profile_is_refused(name, damage, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(to_bytes(grid_model()))
    with safetensors.safe_open(path, "numpy") as file:
        metadata = {METADATA_KEY: file.metadata()[METADATA_KEY]}
    tensors = safetensors.numpy.load_file(path)
    tensors[f"input_profile.{name}"] = damage(tensors[f"input_profile.{name}"])
    with pytest.raises(InputError, match=name.split(".")[1]):
        from_bytes(safetensors.numpy.save(tensors, metadata))
