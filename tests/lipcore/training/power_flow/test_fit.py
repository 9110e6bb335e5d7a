"""Training from a case alone, and the model's file and certificate."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from lipclient.checker import RefusedError, check
from lipcore import AttackOptions, InputError, Options, attack, certify, fit, predict, read_files, split_of, to_pyg
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.powerflow.case import Branch, Circuit
from tests.grids import QUICK, case_file, grid_model, readings, schedule, table, true_flow
from tests.samples import roads

TINY = {"scenarios": 50, "training_outages": 4, "epochs": 1}


def trained(files=None, **options):
    return fit(read_files(grid=case_file(), **files or {}), Options(**TINY | options))


def verified(model, certificate, **changes):
    return check(json.dumps(asdict(certificate) | changes).encode(), to_bytes(model))


def test_it_is_scored_on_unseen_outages_beside_its_baselines():
    training = grid_model().training
    parts = {name: {tuple(outages) for outages in part["outages"]} for name, part in training.metrics.items()}
    assert parts["test"] and not parts["test"] & (parts["train"] | parts["validation"])
    assert ("8",) not in set().union(*parts.values())
    scored = {"model": training.metrics, **training.baselines}
    angle = {name: metrics["test"]["per_output"][1]["rmse"] for name, metrics in scored.items()}
    assert angle["model"] < angle["linear_path"] < angle["dc_power_flow"] / 5


def test_it_says_when_the_network_adds_nothing():
    assert any("adds nothing to vm_pu" in warning for warning in trained(learning_rate=1e-8).training.warnings)


@pytest.mark.parametrize("outages", [(), ("6",), ("1", "4")])
def test_it_is_near_the_true_power_flow_and_keeps_its_bound(outages):
    model = from_bytes(to_bytes(grid_model()))
    x = schedule() * [0.9, 0.9, 1]
    voltages, apparent = true_flow(x, outages)
    answer = predict(model, readings(x), outages=outages)
    assert (np.abs(answer.predictions - voltages).max(axis=0) < [1e-3, 0.05]).all()
    assert np.abs(answer.branches.mva - apparent).max() < 0.3
    certificate = certify(model, outages=outages)
    assert certificate.outages == answer.outages == outages
    assert certificate.lipschitz_bound == pytest.approx(answer.lipschitz_bound)
    steps = 1e-4 * np.eye(x.size).reshape(-1, *x.shape)
    moved = predict(model, readings(x + steps), outages=outages).predictions - answer.predictions
    slope = np.linalg.norm(moved.reshape(x.size, -1) / 1e-4, 2)
    assert 0.9 * certificate.linear_path_bound < slope <= certificate.lipschitz_bound
    assert certificate.case_sha256 in verified(model, certificate)


def test_the_checker_refuses_a_false_claim_about_the_linear_path():
    model = grid_model()
    intact = certify(model)
    weakened = certify(model, outages=["6"])
    moved = np.array(intact.witness["operating_point"]) + [0, 1e-6] * np.arange(7)[:, None]
    forgeries = {
        "linear path": {"linear_path_bound": 0.99 * intact.linear_path_bound},
        "no power flow at": {"outages": ["6"]},
        "is no power flow": {"witness": intact.witness | {"operating_point": moved.tolist()}},
        "grid's linear path": {"outages": ["6"], "witness": weakened.witness},
        "another hash": {"case_sha256": "0" * 64},
        "not branches": {"outages": ["9"]},
        "above product_bound": {"linear_path_bound": intact.lipschitz_bound},
    }
    for reason, changes in forgeries.items():
        with pytest.raises(RefusedError, match=reason):
            verified(model, intact, **changes)


def test_the_checker_follows_switches_open_ends_and_units():
    graph = read_files(grid=case_file())
    added = (
        Branch(id="switch 0", ends=("3", "4"), closed=(True, True), circuit=Circuit(r=0.0, x=0.0)),
        Branch(id="line 9", ends=("2", "5"), closed=(False, True), circuit=Circuit(r=0.02, x=0.1, charging=0.05)),
    )
    graph = replace(graph, case=replace(graph.case, branches=graph.case.branches + added))
    units = {"input_scale": "standard", "output_scale": "standard", "trusted_features": ["vm_setpoint_pu"]}
    model = fit(graph, Options(**TINY | units))
    certificate = certify(model, outages=["3"])
    assert "['3'] out" in verified(model, certificate)
    with pytest.raises(RefusedError, match="not branches"):
        verified(model, certificate, outages=["3", "switch 0"])
    with pytest.raises(RefusedError, match="linear path"):
        verified(model, certificate, linear_path_bound=0.99 * certificate.linear_path_bound)


def test_a_bound_that_is_asked_for_includes_the_linear_path():
    path = certify(grid_model()).linear_path_bound
    assert path < certify(trained(lipschitz_bound=path + 1)).lipschitz_bound <= path + 1
    with pytest.raises(InputError, match="includes the norm of the linear path"):
        trained(lipschitz_bound=path / 2)


def test_scenarios_are_drawn_round_a_history():
    generators = b"".join(b"\n2026-03-02T%02d:00,%d,," % (hour, bus) for hour in range(3) for bus in (1, 4))
    model = trained({"series": table(0.4, 0.45, 0.5) + generators}, scenarios=QUICK["scenarios"])
    assert model.options.task == "power_flow" and "round the 3 snapshot" in model.training.warnings[0]
    assert predict(model, table(0.45, 1.0)).unfamiliar.tolist() == [False, True]


def test_what_it_cannot_do_is_refused_with_a_remedy():
    model = grid_model()
    graph = read_files(grid=case_file())
    refusals = {
        "use prove": lambda: attack(model, graph, AttackOptions(epsilons=[1])),
        "lipcore.predict": lambda: to_pyg(model),
        "has no split": lambda: split_of(model, graph),
        "Leave init out": lambda: fit(graph, init=model),
        "cannot use": lambda: trained(architecture="gcn"),
        "cannot use it": lambda: trained(window=3),
        "needs a case": lambda: fit(roads(), Options(task="power_flow")),
        "splits the grid": lambda: certify(model, outages=["8"]),
    }
    for words, call in refusals.items():
        with pytest.raises(InputError, match=words):
            call()
