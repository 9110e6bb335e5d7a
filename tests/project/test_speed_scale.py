"""The speed benchmark's parts on scale and attacks run, on tiny graphs. Nothing here is timed."""

from contextlib import nullcontext

import numpy as np
import pytest

from benchmarks.speed import attack, first, million, served
from benchmarks.speed.generated import hub_graph
from benchmarks.speed.rows import Setting
from lipcore import read_graph
from tests.samples import communities, npz


@pytest.mark.parametrize(("part", "count"), [(attack, 4), (first, 2), (million, 6)], ids=["attack", "first", "million"])
def test_a_part_gives_its_rows(part, count, tmp_path, monkeypatch, request):
    monkeypatch.setattr(served, "temporary_stack", lambda *_, **__: nullcontext(request.getfixturevalue("stack")))
    (tmp_path / "tiny.npz").write_bytes(npz(**communities()))
    rows = list(part.rows(Setting(data=tmp_path, graphs=("tiny",), threads=1, small=True)))
    assert len(rows) == count and any(row.met is not None for row in rows)
    assert "nan" not in "".join(row.ours + row.ratio for row in rows)


def test_a_generated_graph_has_its_edges_and_hubs_and_no_locality():
    graph = read_graph(hub_graph(2000, 20_000, features=3))
    sources, targets = graph.edges.index
    degrees = np.bincount(graph.edges.index.ravel())
    assert len(graph.edges) == 20_000 and degrees.max() > 15 * np.median(degrees)
    assert (targets - sources).mean() > 600
    assert (graph.labels.values[sources] == graph.labels.values[targets]).mean() > 0.7
