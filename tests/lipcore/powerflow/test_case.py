import json
from dataclasses import replace

import pytest

from lipcore import InputError
from lipcore.formats.stored import load_graph, save_graph
from lipcore.powerflow.case import Case
from tests.files import CASE, FEEDER, network, read


@pytest.mark.parametrize("grid", [CASE, network(**FEEDER, motor={0: {"bus": 9}})], ids=["matpower", "pandapower"])
def test_the_case_is_stored_with_its_graph(grid, tmp_path):
    graph = read(grid=grid)
    save_graph(graph, tmp_path / "with")
    save_graph(replace(graph, case=None), tmp_path / "without")
    stored = load_graph(tmp_path / "with").case
    assert stored == graph.case and stored.hash == graph.case.hash
    assert load_graph(tmp_path / "without").case is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("15 0 9 1", "15 0 8 1"),
        ("15 0 9 1", "15 1 9 1"),
        ("0.04 0.2 0 0", "0.04 0.3 0 0"),
        ("0.04 0.2 0 0", "0.04 0.2 50 0"),
        ("1.1 0.9;  %", "1.2 0.9;  %"),
        ("1.1 0.9;  %", "1.1 0.8;  %"),
        ("0.8 0 1", "0.8 180 1"),
        ("1.02 0 138", "1.02 5 138"),
        ("30 7 99 -99", "30 7 98 -99"),
        ("baseMVA = 100", "baseMVA = 10"),
    ],
)
def test_the_hash_covers_what_the_graph_does_not(old, new):
    first, second = (read(grid=text) for text in (CASE, CASE.replace(old, new)))
    assert first.hash == second.hash and first.case.hash != second.case.hash


def test_the_hash_leaves_out_names_and_an_earlier_solution():
    solved = CASE.replace("0 9 1 1    0", "0 9 1 0.97 -4").replace("10 50 3", "10 41 12").replace("North", "South")
    assert read(grid=solved).case.hash == read(grid=CASE).case.hash


@pytest.mark.parametrize(
    "change", [{"base_mva": "100"}, {"base_mva": -1.0}, {"buses": []}, {"more": 1}, {"format_version": None}]
)
def test_a_damaged_case_is_refused(change):
    with pytest.raises(ValueError, match="the grid's case"):
        Case.from_bytes(json.dumps(json.loads(read(grid=CASE).case.to_bytes()) | change).encode())


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match="Upgrade lipserve"):
        Case.from_bytes(b'{"format_version": 2}')
