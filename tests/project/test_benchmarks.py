"""The benchmarks run, on a tiny graph. Nothing here is timed."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

from benchmarks import (
    accuracy,
    attack,
    backtest,
    broken_sensors,
    depth,
    end_to_end,
    faults,
    feeds,
    grid,
    harden,
    karate,
    load,
    reading,
    resume,
    traffic,
)
from benchmarks.equilibrium import __main__ as equilibrium
from benchmarks.equilibrium import cells as equilibrium_cells
from benchmarks.paper import __main__ as paper
from benchmarks.paper import cells
from lipcore import Options
from lipcore.certification.robustness import collective
from tests.samples import ROOT, communities, corridor, flows, molecules, npz, waves


@pytest.fixture(autouse=True)
def shared_stack(request, monkeypatch):
    """Only the benchmark that kills processes starts a stack of its own."""

    def shared(*_, **__):
        return nullcontext(request.getfixturevalue("stack"))

    monkeypatch.setattr(harden, "running_stack", shared)
    for module in (end_to_end, feeds, load, traffic):
        monkeypatch.setattr(module, "temporary_stack", shared)


@pytest.mark.parametrize(
    ("module", "small", "rows"),
    [
        (accuracy, {"SETTINGS": [("signed", 3.0)], "Options": partial(Options, epochs=5)}, 1),
        (attack, {"MODELS": {"Short": {"lipschitz_bound": 3, "epochs": 5}}, "BUDGETS": (1,)}, 1),
        (depth, {"STEPS": (2, 4), "ROUNDS": 1}, 2),
        (harden, {"EPOCHS": 5, "HARDEN": {"lipschitz_bound": 3, "epochs": 5}}, 2),
        (end_to_end, {"REQUESTS": {"Short": {"lipschitz_bound": 3, "epochs": 5}}}, 1),
    ],
    ids=["accuracy", "attack", "depth", "harden", "end_to_end"],
)
def test_a_benchmark_prints_its_table(module, small, rows, tmp_path, monkeypatch, capsys):
    graph = communities()
    (tmp_path / "tiny.npz").write_bytes(npz(**graph))
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), "--dataset", "tiny"])
    for name, value in small.items():
        monkeypatch.setattr(module, name, value)
    module.main()
    table = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert len(table) == 2 + rows and len({line.count("|") for line in table}) == 1
    assert "nan" not in "".join(table)


def test_the_benchmark_of_reading_prints_a_row_for_each_shape(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmark", "--scales", "0.001", "--repeats", "1"])
    reading.main()
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()[-3:]] == list(reading.SHAPES)


def test_many_clients_predict_with_no_error_while_a_job_trains(tmp_path, monkeypatch, capsys):
    (tmp_path / "tiny.npz").write_bytes(npz(**communities()))
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), "--dataset", "tiny", "--seconds", "2"])
    load.main()
    output = capsys.readouterr().out
    rows = [line.split(" | ") for line in output.splitlines() if line.startswith("| to ")]
    requests = sum(int(row[1]) for row in rows)
    assert requests >= 32 and f"{requests} requests, 0 errors" in output


def test_no_job_is_lost_when_each_process_is_killed(monkeypatch, capsys):
    flags = "--jobs 4 --epochs 600 --workers 1 --rounds 1 --pause 0.5"
    monkeypatch.setattr(sys, "argv", ["benchmark", *flags.split()])
    faults.main()
    output = capsys.readouterr().out
    assert all(f"| {role} | 1 |" in output for role in faults.ROLES), output
    assert " 0 faults" in output and " 0 were interrupted" not in output
    assert "/train answered 503" in output and "/predict 200 and /certificate 200" in output


def test_the_papers_experiments_resume_and_make_a_page(tmp_path, monkeypatch):
    (tmp_path / "tiny.npz").write_bytes(npz(**communities(nodes=30)))
    results = tmp_path / "results.jsonl"
    page = tmp_path / "page.md"
    flags = ["--datasets", "tiny", "--architectures", "gcn", "--results", str(results), "--page", str(page)]
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), *flags])
    monkeypatch.setitem(cells._EVERY, "epochs", 5)
    monkeypatch.setitem(cells.ATTACK, "steps", 2)
    monkeypatch.setattr(collective, "_HINGE_STEPS", 5)
    monkeypatch.setattr(resume, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    paper.main()
    whole = page.read_text()
    lines = results.read_text().splitlines(keepends=True)
    assert "| RGCN |" in whole and "not measured" not in whole and len(list(tmp_path.glob("*.png"))) == 3

    results.write_text("".join(lines[:-2]) + lines[-2][:20])
    paper.main()
    assert len(results.read_text().splitlines()) == len(lines) + 1
    assert page.read_text() == whole


def test_the_traffic_benchmark(tmp_path, monkeypatch, capsys):
    (tmp_path / "traffic-la").mkdir()
    speeds = waves(snapshots=100)["x"][..., 0]
    np.savetxt(tmp_path / "traffic-la/los_speed.csv", speeds, delimiter=",", header="a,b,c,d,e,f", comments="")
    (tmp_path / "traffic-la/los_adj.csv").write_text("a,b\nb,c\nc,d\nd,e\ne,f\n")
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path)])
    monkeypatch.setattr(traffic, "REQUESTS", {"Short": {"lipschitz_bound": 2, "epochs": 2}})
    monkeypatch.setattr(traffic, "ROUNDS", 1)
    traffic.main()
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ±")]
    assert len(rows) == 2 and all(float(row[2]) >= 1 for row in rows)
    backtest.main()
    assert "| Scores and band | 86 |" in capsys.readouterr().out


def test_the_benchmarks_of_feeds_and_of_broken_sensors(tmp_path, monkeypatch, capsys):
    (tmp_path / "traffic-la").mkdir()
    speeds = corridor(snapshots=200)["x"][..., 0]
    np.savetxt(tmp_path / "traffic-la/los_speed.csv", speeds, delimiter=",", header="a,b,c,d,e,f,g,h", comments="")
    (tmp_path / "traffic-la/los_adj.csv").write_text("a,b\nb,c\nc,d\nd,e\ne,f\nf,g\ng,h\n")
    monkeypatch.setattr(feeds, "POLLS_PER_DAY", 48)
    flags = "--epochs 1 --only cost memory drift --rounds 2 --days 1 --part validation"
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), *flags.split()])
    feeds.main()
    monkeypatch.setattr(broken_sensors, "ROUNDS", 1)
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), "--epochs", "1", "--only", "default"])
    broken_sensors.main()
    output = capsys.readouterr().out
    assert all(words in output for words in ("A poll takes", "| 1 | 48 |", "| 18 to 24 |", "| Dead |")), output


def test_the_grid_benchmark(tmp_path, monkeypatch, capsys):
    graph = flows(snapshots=60)
    graph |= {"x": np.dstack([graph["x"], np.ones((60, 6))]), "feature_names": ["p_mw", "q_mvar", "is_pq"]}
    (tmp_path / "grid-ieee118.npz").write_bytes(npz(**graph))
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path)])
    monkeypatch.setattr(grid, "MODELS", {"Short": {"lipschitz_bound": 25, "epochs": 2}})
    grid.main()
    *_, ours, ridge = (line.split(" | ") for line in capsys.readouterr().out.splitlines())
    assert 1 <= float(ours[5]) <= float(ours[6]) and float(ridge[1]) > 0


@pytest.mark.filterwarnings("ignore:::pandapower")
def test_the_search_of_true_solutions_notices_a_wrong_proof(monkeypatch, capsys):
    from benchmarks import contingencies, true_solutions  # They load pandapower.

    monkeypatch.setattr(contingencies, "CASES", {"Region": "region.m"})
    monkeypatch.setattr(contingencies, "PROOFS", [("Region", 0.02, 1, 20)])
    contingencies.measure_proof(ROOT / "examples/grid")
    row = capsys.readouterr().out.splitlines()[-1].split(" | ")
    assert row[2:6] == ["11", "11", "0", "8"] and row[7:9] == ["0", "0"] and 1 < float(row[9]) < 1.1
    prove = true_solutions.prove
    monkeypatch.setattr(true_solutions, "prove", lambda topology, x, box, guess: prove(topology, x, box / 2, guess))
    with pytest.raises(SystemExit, match="outside their proven bounds"):
        contingencies.measure_proof(ROOT / "examples/grid")
    assert capsys.readouterr().out.splitlines()[-1].split(" | ")[8] == "1"


def test_the_equilibrium_benchmark_makes_its_page(tmp_path, monkeypatch):
    (tmp_path / "tiny.npz").write_bytes(npz(**molecules(20), fold=np.arange(20) // 4))
    page = tmp_path / "page.md"
    flags = ["--datasets", "tiny", "--results", str(tmp_path / "results.jsonl"), "--page", str(page)]
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), *flags])
    monkeypatch.setattr(equilibrium, "SEEDS", 1)
    monkeypatch.setattr(equilibrium, "measure", partial(equilibrium_cells.measure, epochs=2))
    monkeypatch.setattr(resume, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    equilibrium.main()
    assert page.read_text().count("| `tiny` |") == 4 and "nan" not in page.read_text()


def test_the_karate_example_separates_the_clubs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmark", "--plot", str(tmp_path / "karate.png")])
    karate.main()
    assert float(capsys.readouterr().out.split("%")[0]) > 80 and (tmp_path / "karate.png").stat().st_size
