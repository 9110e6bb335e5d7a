"""The serving parts of the speed benchmark run, on tiny graphs. Nothing here is timed."""

from contextlib import nullcontext

import numpy as np
import pytest

from benchmarks.speed import defaults, forecast, neighbourhood, predict, served
from benchmarks.speed.rows import Setting
from benchmarks.speed.wire import ask_once, post
from tests.samples import communities, npz, waves


@pytest.mark.parametrize(("part", "count"), [(predict, 1), (forecast, 3), (neighbourhood, 4)])
def test_a_part_gives_its_rows(part, count, stack, tmp_path, monkeypatch):
    monkeypatch.setattr(served, "temporary_stack", lambda *_, **__: nullcontext(stack))
    (tmp_path / "tiny.npz").write_bytes(npz(**communities()))
    (tmp_path / "traffic-la").mkdir()
    speeds = waves(snapshots=100)["x"][..., 0]
    np.savetxt(tmp_path / "traffic-la/los_speed.csv", speeds, delimiter=",", header="a,b,c,d,e,f", comments="")
    (tmp_path / "traffic-la/los_adj.csv").write_text("a,b\nb,c\nc,d\nd,e\ne,f\n")
    rows = list(part.rows(Setting(data=tmp_path, graphs=("tiny",), threads=1, small=True)))
    assert len(rows) == count and sum(row.met is not None for row in rows) == 1 and "nan" not in str(rows)


def test_the_part_with_default_settings(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "temporary_stack", lambda *_, **__: nullcontext(stack))
    (tmp_path / "tiny.npz").write_bytes(npz(**communities()))
    rows = list(defaults.rows(Setting(data=tmp_path, graphs=("tiny",), threads=1, small=True)))
    assert len(rows) == 4 and "nan" not in str(rows)


def test_a_refusal_is_not_counted_as_an_answer(stack):
    with pytest.raises(RuntimeError, match="404"):
        ask_once(stack.http.base_url.port, post("/predict", b'{"model": "absent"}'))
