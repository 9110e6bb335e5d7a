"""The speed benchmark's command, on a tiny graph. Nothing here is timed."""

import subprocess
import sys

import pytest

from benchmarks.speed import __main__ as speed
from benchmarks.speed import model
from tests.samples import ROOT, communities, npz


@pytest.mark.parametrize(("part", "rows"), [("epoch", 2), ("model", 1)])
def test_a_part_prints_its_rows(part, rows, tmp_path, monkeypatch, capsys):
    if part == "model" and subprocess.call(["git", "cat-file", "-e", model.FIRST_VERSION], cwd=ROOT):
        pytest.skip("This checkout lacks the first version's commit.")
    (tmp_path / "tiny.npz").write_bytes(npz(**communities()))
    monkeypatch.setattr(sys, "argv", ["speed", str(tmp_path), "--dataset", "tiny", "--small", "--only", part])
    monkeypatch.setattr(speed, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(model, "MODELS", dict(list(model.MODELS.items())[:1]))
    speed.main()
    table = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert len(table) == 2 + rows and all("× faster" in line for line in table[2:])
