"""Every set of broken sensors, on small graphs, against a reference that shares no code with the model."""

import json
from dataclasses import asdict, replace
from itertools import combinations

import numpy as np
import pytest
import torch

from lipclient.checker import check
from lipcore import certify, predict
from lipcore.models.storage import to_bytes
from tests.forecasts import HORIZON, WINDOW, DenseForecast, random_forecast, request_of

RANGE = [-6, 9]


def case(seed):
    """The seed goes through each mix of faults, hops, missing readings, tolerances and reliable sensors."""
    random = np.random.default_rng(seed)
    features = 1 + (seed % 5 == 3)
    options = {"faults": (1, 2, 0, 1)[seed % 4], "hops": ((0,), (0, 1), (0,))[seed % 3], "correlated": seed % 6 == 1}
    options |= {"hidden": ((4,), ())[seed % 2], "activation": ("relu", "tanh", "silu")[seed // 2 % 3]}
    options |= {"target_range": (-4, 5)} if seed % 7 == 2 else {}
    options |= {"known_features": [1]} if seed % 10 == 3 else {"trusted_features": [1]} if features == 2 else {}
    model = random_forecast(random, features=features, **options)
    readings = random.normal(size=(WINDOW + model.layout.future_steps, 6, features))
    if seed % 5:
        readings[random.random(readings.shape) < 0.15] = np.nan
        readings[:, random.integers(6)] = np.nan
    return random, model, readings


def reached(oracle, readings, low, high, random, *, fills=True):
    """The least and the most of each output, at corners of the box that the gradients point to, and at random ones."""
    directions = np.concatenate([oracle.directions(readings, fills=fills), random.normal(size=(20, *readings.shape))])
    corners = torch.tensor(np.where(directions > 0, high[:, None], low[:, None]))
    outputs = oracle.from_filled(oracle.filled(corners, np.isnan(readings)) if fills else corners)
    return outputs.min(axis=(0, 1)), outputs.max(axis=(0, 1))


def boxes(model, readings, *, noise, faulty, reliable=(), breaks=True):
    """The box of each set of broken sensors, [sets, steps, N, F] twice."""
    exposed = np.array([feature not in (model.options.trusted_features or ()) for feature in range(readings.shape[-1])])
    centre = np.nan_to_num(readings)
    sets = list(combinations([node for node in range(6) if node not in reliable], faulty))
    broken = np.array([np.isin(range(6), nodes) for nodes in sets])[:, None, :, None] & exposed & breaks
    low = centre - noise * exposed
    high = centre + noise * exposed
    return np.where(broken, np.minimum(low, RANGE[0]), low), np.where(broken, np.maximum(high, RANGE[1]), high)


def assert_inside(answer, lowest, highest):
    assert (answer.lower <= lowest + 1e-12).all() and (highest <= answer.upper + 1e-12).all()


@pytest.mark.parametrize("seed", range(36))
def test_no_set_of_broken_sensors_leaves_the_intervals(seed):
    random, model, readings = case(seed)
    oracle = DenseForecast.of(model)
    faulty = (1, 2, 1, 3, 2)[seed // 4 % 5]
    absolute = 0.3 * (seed % 3 == 1)
    relative = 0.1 * (seed % 4 == 3)
    reliable = [int(node) for node in random.permutation(6)[: seed % 3]]
    tolerance = {"faulty": faulty, "faulty_range": RANGE, "absolute": absolute, "relative": relative}
    answer = predict(model, request_of(readings), tolerance=tolerance | {"reliable": reliable}, tighten=seed % 8 == 4)
    np.testing.assert_allclose(answer.predictions, oracle(readings), atol=1e-11)
    noise = absolute + relative * np.abs(np.nan_to_num(readings))
    low, high = boxes(model, readings, noise=noise, faulty=faulty, reliable=reliable)
    assert_inside(answer, *reached(oracle, readings, low, high, random))
    # The missing readings may also have been anywhere in the range.
    unknown = np.isnan(readings) & ~np.isin(range(readings.shape[-1]), model.options.trusted_features or ())
    if (unknown == np.isnan(readings)).all():
        ends = np.where(unknown, RANGE[0], low), np.where(unknown, RANGE[1], high)
        assert_inside(answer, *reached(oracle, readings, *ends, random, fills=False))


@pytest.mark.parametrize("seed", range(1, 13))
def test_a_fault_in_a_donor_is_covered_when_its_fill_leaves_the_range(seed):
    """Readings near one end of a narrow range make the fills, and not the range, decide the intervals."""
    random, model, readings = case(seed)
    oracle = DenseForecast.of(model)
    readings = 5 * readings
    answer = predict(model, request_of(readings), tolerance={"faulty": 1, "faulty_range": [0, 0], "absolute": 0.5})
    exposed = ~np.isin(range(readings.shape[-1]), model.options.trusted_features or ())
    broken = np.eye(6, dtype=bool)[:, None, :, None] & exposed
    low = np.nan_to_num(readings) - 0.5 * exposed
    high = np.nan_to_num(readings) + 0.5 * exposed
    ends = np.where(broken, np.minimum(low, 0), low), np.where(broken, np.maximum(high, 0), high)
    assert_inside(answer, *reached(oracle, readings, *ends, random))


@pytest.mark.parametrize("seed", range(1, 13))
def test_without_a_range_the_tolerance_goes_through_the_fills(seed):
    random, model, readings = case(seed)
    oracle = DenseForecast.of(model)
    answer = predict(model, request_of(readings), tolerance={"absolute": 0.2})
    assert_inside(answer, *reached(oracle, readings, *boxes(model, readings, noise=0.2, faulty=0), random))
    assert ("taken at their filled value" in answer.scope) == np.isnan(readings).any()

    ball = predict(model, request_of(readings), tolerance={"l2": 0.5})
    scale = model.input_units.scale[: readings.shape[-1]].astype(float)
    steps = oracle.directions(readings, fills=True) * scale
    steps[..., list(model.options.trusted_features or ())] = 0
    steps *= 0.5 / np.linalg.norm(steps.reshape(len(steps), -1), axis=1).clip(min=1e-30)[:, None, None, None]
    moved = torch.tensor(np.nan_to_num(readings) + steps * scale)
    outputs = oracle.from_filled(oracle.filled(moved, np.isnan(readings)))
    assert_inside(ball, outputs.min(axis=0), outputs.max(axis=0))
    changes = ((outputs - ball.predictions) / model.output_units.scale).reshape(len(steps), -1)
    assert np.linalg.norm(changes, axis=1).max() <= 0.5 * ball.lipschitz_bound


@pytest.mark.parametrize("seed", range(12))
def test_no_sensor_alone_does_more_than_explain_says(seed):
    random, model, readings = case(seed)
    oracle = DenseForecast.of(model)
    answer = predict(model, request_of(readings), tolerance={"absolute": 0.4}, explain=True)
    low, high = boxes(model, readings, noise=0.4, faulty=0)
    for node in range(6):
        alone = (np.arange(6) == node)[:, None]
        ends = (np.where(alone, end, np.nan_to_num(readings)) for end in (low, high))
        lowest, highest = reached(oracle, readings, *ends, random)
        # A sensor that is not listed does no more than the last one that is.
        listed = np.where(answer.explain.nodes == node, answer.explain.effects, 0).max(axis=-1)
        promised = np.maximum(listed, answer.explain.effects[..., -1])
        assert (np.maximum(highest - answer.predictions, answer.predictions - lowest) <= promised + 1e-9).all()


@pytest.mark.parametrize("faults", [1, 2])
def test_the_intervals_of_a_linear_model_are_reached(faults):
    random = np.random.default_rng(faults)
    model = random_forecast(random, faults=faults, hidden=())
    readings = random.normal(size=(WINDOW, 6, 1))
    answer = predict(model, request_of(readings), tolerance={"faulty": faults, "faulty_range": RANGE})
    low, high = boxes(model, readings, noise=0, faulty=faults)
    lowest, highest = reached(DenseForecast.of(model), readings, low, high, random)
    np.testing.assert_allclose([answer.lower, answer.upper], [lowest, highest], atol=1e-9)
    assert answer.lower.shape == (6, HORIZON)


@pytest.mark.parametrize("seed", range(3))
def test_two_broken_neighbours_move_the_network_and_two_estimates_at_once(seed):
    """Steep estimates leave the forecast free to follow the network, but only once two of them are broken."""
    random = np.random.default_rng(seed)
    model = random_forecast(random, faults=2, hops=(0, 1), hidden=(), correlated=True)
    consensus = replace(model.consensus, weights=20 * model.consensus.weights, margin=0 * model.consensus.margin)
    model = replace(model, forecast_parts=replace(model.forecast_parts, consensus=consensus))
    readings = model.layout.as_readings(model.input_units.offset).astype(float)
    answer = predict(model, request_of(readings), tolerance={"faulty": 2, "faulty_range": [-60, 90]})
    broken = np.array([np.isin(range(6), pair) for pair in combinations(range(6), 2)])[:, None, :, None]
    ends = (np.where(broken, end, readings) for end in (-60, 90))
    assert_inside(answer, *reached(DenseForecast.of(model), readings, *ends, random))


def test_the_answers_bound_covers_a_fill_that_magnifies_its_donors():
    random = np.random.default_rng(0)
    model = random_forecast(random, faults=0, hidden=())
    donors = replace(model.imputer.donors, cross_covariance=50 * model.imputer.donors.cross_covariance)
    model = replace(model, forecast_parts=replace(model.forecast_parts, imputer=replace(model.imputer, donors=donors)))
    oracle = DenseForecast.of(model)
    readings = random.normal(size=(WINDOW, 6, 1))
    whole = predict(model, request_of(readings))
    readings[:, 0] = np.nan
    steps = np.eye(readings.size).reshape(-1, *readings.shape) * model.input_units.scale[0]
    moved = oracle.filled(torch.tensor(np.nan_to_num(readings) + steps), np.isnan(readings))
    changes = (oracle.from_filled(moved) - oracle(readings)) / model.output_units.scale
    slope = np.linalg.norm(changes.reshape(len(steps), -1), 2)
    assert whole.lipschitz_bound < slope <= predict(model, request_of(readings)).lipschitz_bound


def test_as_many_faults_as_it_was_built_for_cannot_take_a_forecast_far():
    random = np.random.default_rng(0)
    model = random_forecast(random, faults=2)
    graph = request_of(random.normal(size=(WINDOW, 6, 1)))
    two, three = (predict(model, graph, tolerance={"faulty": j, "faulty_range": [-1e9, 1e9]}) for j in (2, 3))
    assert (two.upper - two.lower).max() < 100 < 1e6 < (three.upper - three.lower).min()
    assert not two.warnings and "train with faults: 3" in three.warnings[0]


@pytest.mark.parametrize("seed", [0, 5, 10, 25, 30])
def test_the_certificate_bounds_the_jacobian_of_the_whole_forecast(seed):
    _, model, readings = case(seed)
    oracle = DenseForecast.of(model)
    certificate = certify(model, request_of(readings))
    steps = 1e-6 * np.eye(readings.size).reshape(-1, *readings.shape) * model.input_units.scale[0]
    changes = oracle.from_filled(torch.tensor(readings + steps)) - oracle(readings)
    slope = np.linalg.norm((changes / model.output_units.scale / 1e-6).reshape(len(steps), -1), 2)
    assert max(slope, certificate.attained) <= certificate.lipschitz_bound
    assert certificate.faults == (model.options.faults or None)
    assert "Proven" in check(json.dumps(asdict(certificate)).encode(), to_bytes(model))
