"""The benchmarks run, on a tiny graph. Nothing here is timed."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import accuracy, attack, end_to_end, epoch
from benchmarks.paper import __main__ as paper
from benchmarks.paper import cells
from tests.samples import communities, npz


@pytest.mark.parametrize(
    ("module", "small", "rows"),
    [
        (accuracy, {"SETTINGS": [("signed", 3.0)]}, 1),
        (attack, {"MODELS": {"Short": {"lipschitz_bound": 3, "epochs": 5}}, "BUDGETS": (1,)}, 1),
        (epoch, {"EPOCHS": 3, "PYG_EPOCHS": 3, "ROUNDS": 1}, 4),
        (end_to_end, {"REQUESTS": {"Short": {"lipschitz_bound": 3, "epochs": 5}}}, 1),
    ],
    ids=["accuracy", "attack", "epoch", "end_to_end"],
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


def test_the_papers_experiments_resume_and_make_a_page(tmp_path, monkeypatch):
    (tmp_path / "tiny.npz").write_bytes(npz(**communities(nodes=30)))
    results, page = tmp_path / "results.jsonl", tmp_path / "page.md"
    flags = ["--datasets", "tiny", "--architectures", "gcn", "--results", str(results), "--page", str(page)]
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), *flags])
    monkeypatch.setitem(cells._EVERY, "epochs", 5)
    monkeypatch.setitem(cells.ATTACK, "steps", 2)
    monkeypatch.setattr(paper, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    paper.main()
    whole, lines = page.read_text(), results.read_text().splitlines(keepends=True)
    assert "| RGCN |" in whole and "not measured" not in whole and len(list(tmp_path.glob("*.png"))) == 3

    results.write_text("".join(lines[:-2]) + lines[-2][:20])
    paper.main()
    assert len(results.read_text().splitlines()) == len(lines) + 1
    assert page.read_text() == whole
