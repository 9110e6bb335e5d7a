"""Forecasts that are trained with `faults`: their verdicts, their attack, their certificate and their file."""

import hashlib
import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import safetensors.numpy

from lipclient.checker import RefusedError, check
from lipcore import AttackOptions, CertificateError, InputError, Options, attack, certify, fit, predict
from lipcore.certification.forecast.intervals import ConsensusBounds
from lipcore.models.storage import from_bytes, metadata_text, to_bytes
from tests.samples import corridor, roads

DATA = corridor()
SMALL = {"window": 4, "horizon": 2, "epochs": 6}
ONE_BROKEN = {"faulty": 1, "faulty_range": [0, 80]}


@pytest.fixture(scope="module")
def model():
    return fit(DATA, Options(faults=1, lipschitz_bound=3, **SMALL))


def test_a_verdict_stands_when_a_sensor_breaks(model):
    end = 400 + int(DATA["x"][400:, 3, 0].argmin())
    answer = predict(model, DATA, snapshot=end, tolerance=ONE_BROKEN, limits={"min": 35})
    assert answer.verdict[3, 0] == "outside" and not answer.warnings
    x = DATA["x"].copy()
    x[:, 3] = 80
    assert predict(model, DATA | {"x": x}, snapshot=end).predictions[3, 0] < 35


def test_a_reliable_sensor_narrows_the_intervals(model):
    anyone, spared, nobody = (
        predict(model, DATA, tolerance=ONE_BROKEN | {"reliable": nodes}) for nodes in ([], ["n3"], list(range(8)))
    )
    assert (spared.upper - spared.lower)[3].sum() < (anyone.upper - anyone.lower)[3].sum()
    assert (nobody.upper - nobody.lower).max() < 1e-9
    with pytest.raises(InputError, match=r"tolerance.reliable\[0\] is the id 'n9'"):
        predict(model, DATA, tolerance=ONE_BROKEN | {"reliable": ["n9"]})


@pytest.mark.parametrize("limit", [0.2, "auto"])
def test_the_bound_covers_the_consensus_too(limit):
    model = fit(DATA, Options(faults=2, lipschitz_bound=limit, **SMALL | {"epochs": 2}))
    certificate = certify(model)
    assert 0 < certificate.consensus_bound < certificate.lipschitz_bound <= (model.options.lipschitz_bound or np.inf)


def test_the_attack_breaks_sensors_and_stays_under_the_proof(model):
    result = attack(model, DATA, AttackOptions(faulty=2, faulty_range=[0, 80], snapshots=[450]))
    one, two = result.curve
    assert [one["epsilon"], two["epsilon"]] == [1, 2]
    assert result.clean["rmse"] < one["attacked_rmse"] <= one["certified_rmse"]
    assert one["attacked_rmse"] < two["attacked_rmse"] <= two["certified_rmse"]
    assert 0.8 * one["certified_half_width"] < one["attacked_half_width"] <= one["certified_half_width"]
    served = predict(model, DATA, snapshot=450, tolerance=ONE_BROKEN)
    assert one["certified_half_width"] == pytest.approx((served.upper - served.lower).mean() / 2)
    x = DATA["x"].copy()
    x[447:451] += result.delta(1)[0]
    assert np.count_nonzero(result.delta(1)[0].any(axis=(0, 2))) == 2 and -1e-9 <= x.min() <= x.max() <= 80 + 1e-9
    errors = predict(model, DATA | {"x": x}, snapshot=450).predictions - DATA["x"][451:453, :, 0].T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(two["attacked_rmse"])


def test_the_attack_notices_an_interval_that_is_too_narrow(model, monkeypatch):
    honest = ConsensusBounds.of_outputs
    monkeypatch.setattr(ConsensusBounds, "of_outputs", lambda *given: np.add(honest(*given), [[[0.5]], [[0]]]))
    with pytest.raises(CertificateError, match="1 broken sensor"):
        attack(model, DATA, AttackOptions(**ONE_BROKEN, snapshots=[450]))


def edited(model, name, change):
    content = to_bytes(model)
    tensors = {key: tensor.copy() for key, tensor in safetensors.numpy.load(content).items()}
    change(tensors[name])
    return safetensors.numpy.save(tensors, {"lipserve": metadata_text(content)})


def overlap(peers):
    peers[0, 1, 0] = peers[0, 0, 0]


def itself(peers):
    peers[2, 0, 0] = 2


def doubled(tensor):
    tensor *= 2


def negated(tensor):
    tensor *= -1


def test_the_checker_proves_the_certificate_and_no_smaller_claim(model):
    certificate = certify(model)

    def checked(**claims):
        return check(json.dumps(asdict(replace(certificate, **claims))).encode(), to_bytes(model))

    assert "2 estimates from separate groups" in checked() and certificate.format_version == 3
    network = certificate.witness["network"]
    without = network | {"lipschitz_bound": min(network.values()), "attained": 0}
    for claims in (without, {"consensus_bound": 0.999 * certificate.consensus_bound}, {"faults": 2}, {"faults": None}):
        with pytest.raises(RefusedError, match=r"consensus|faults"):
            checked(**claims)


@pytest.mark.parametrize(
    ("name", "change"), [("peers", overlap), ("peers", itself), ("margin", negated), ("weights", doubled)]
)
def test_a_file_that_breaks_a_rule_of_the_proof_is_refused(model, name, change):
    content = edited(model, f"consensus.{name}", change)
    certificate = asdict(certify(model)) | {"weights_sha256": hashlib.sha256(content).hexdigest()}
    with pytest.raises(RefusedError, match=r"consensus|groups"):
        check(json.dumps(certificate).encode(), content)
    if change is not doubled:
        with pytest.raises(InputError, match=r"not a whole lipserve model.*consensus"):
            from_bytes(content)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"faults": 4}, "at least 9 sensors, but the graph has 8"),
        (DATA, {"faults": 1, "per_node": False}, "per_node is False, which cannot go with faults"),
        (DATA, {"faults": 1, "linear_path": True}, "linear_path is True, which cannot go with faults"),
        (DATA, {"faults": 1, "architecture": "equilibrium"}, "cannot go with faults"),
        (roads(), {"faults": 1}, "faults is 1, and is for a forecast"),
    ],
)
def test_what_cannot_go_with_faults_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        fit(data, Options(**options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faulty": 1}, "faulty and faulty_range go together"),
        (ONE_BROKEN | {"epsilons": [3]}, "epsilons is given, but does not go with faulty"),
        (ONE_BROKEN | {"norm": "linf"}, "does not go with faulty"),
    ],
)
def test_an_attack_takes_faults_or_budgets(options, message):
    with pytest.raises(InputError, match=message):
        AttackOptions(**options)
