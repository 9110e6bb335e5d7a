"""The benchmarks run, on a tiny graph. Nothing here is timed."""

import sys

import pytest

from benchmarks import accuracy, end_to_end, epoch
from tests.samples import communities, npz


@pytest.mark.parametrize(
    ("module", "small", "rows"),
    [
        (accuracy, {"SETTINGS": [("signed", 3.0)]}, 1),
        (epoch, {"EPOCHS": 3, "PYG_EPOCHS": 3, "ROUNDS": 1}, 4),
        (end_to_end, {"REQUESTS": {"Short": {"lipschitz_bound": 3, "epochs": 5}}}, 1),
    ],
    ids=["accuracy", "epoch", "end_to_end"],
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
