import io
import random
import re
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import lipcore
from lipcore.options.files import FileOptions
from tests.files import CASE, EDGES, FEEDER, LONG, MATRIX, NODES, WIDE, network, parquet, read, refusal, said


def test_paths_and_bytes(tmp_path):
    (tmp_path / "speeds.csv").write_bytes(WIDE.encode())
    assert lipcore.read_files(series=tmp_path / "speeds.csv").hash == read(series=WIDE).hash
    assert lipcore.formats.read_files(series=str(tmp_path / "speeds.csv")).hash == read(series=WIDE).hash
    refusal("a path or the bytes", series=[[1]])


def test_files_and_options_that_do_not_fit():
    refusal("no file of readings", edges=EDGES)
    refusal("cannot come with edges", grid=CASE, edges=EDGES)
    refusal("Did you mean 'missing_value'", series=WIDE, missing_values=0)
    refusal('"weight" or "distance"', series=WIDE, edge_values="km")
    assert said(read(grid=CASE, directed=True), "ignored", "directed")


def test_the_traffic_files_as_they_are(real_data):
    folder = real_data / "traffic-la"
    series = folder / "los_speed.csv"
    directed = folder / "directed_edges.csv"
    graph = lipcore.read_files(series=series, edges=folder / "los_adj.csv")
    assert np.array_equal(graph.x[..., 0], np.loadtxt(series, delimiter=",", skiprows=1))
    assert ",".join(graph.node_ids) == (folder / "graph_sensor_ids.txt").read_text().strip()
    one_way = lipcore.read_files(series=series, edges=directed)
    assert one_way.edges.directed and len(one_way.edges) == 1722
    nodes = folder / "graph_sensor_locations.csv"
    assert lipcore.read_files(series=series, edges=directed, nodes=nodes, merge_edges="max").hash == graph.hash


PIECES = [
    *',;\t "\n#%[]{}:.-+/e0179x',
    *("", "nan", "inf", "-1", "1e308", "1e-320", "9" * 30, "null", "true", "time", "id", "from", "label", "007"),
    *("0001-01-01", "9999-12-31 24:00", "2024-03-01T00:00+23:59", "1 Mar 24", "08:00", "²", "٣", "\ufeff"),
]
CHOICES = [True, False, 0, 1, 2.5, "1", "2", "1,2", "time", "sensor", "speed", "label", "Europe/Paris", "utf-16"]
CHOICES += ["wide", "long", "matrix", "list", "distance", "classes", "numbers", "mean", "sum", "comma", "space"]
CHOICES += ["name", "s", "spreadsheet", "digits", "step"]
SETS = {
    "wide": {"series": WIDE, "edges": MATRIX},
    "bare": {"series": "1.5,2,3\n4,5,6\n", "edges": "0,1,0\n1,0,2\n0,2,0\n", "nodes": "a,b,c"},
    "long": {"series": LONG, "edges": EDGES},
    "nodes": {"nodes": NODES, "edges": EDGES},
    "matpower": {"grid": CASE},
    "pandapower": {"grid": network(**FEEDER), "series": "4,2,9\n1,2,3\n"},
}


def damaged(text, chance):
    parts = re.split(r"([,\n ])", text)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(parts) + 1)
        length = chance.choice([0, 1, 1, 1, 2, 9, 999])
        parts[at : at + length] = [chance.choice(PIECES)] if chance.random() < 0.8 else parts[at : at + length] * 2
    return "".join(parts)


def outcome(**given):
    try:
        return np.isfinite(read(**given).x).all()
    except lipcore.InputError:
        return "refused"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", SETS)
def test_damage_and_any_options_give_a_graph_or_an_input_error(kind):
    chance = random.Random(0)
    outcomes = set()
    for _ in range(400):
        given = dict(SETS[kind])
        file = chance.choice(list(given))
        given[file] = damaged(given[file], chance) if chance.random() < 0.8 else given[file]
        for option in chance.sample(fields(FileOptions), chance.choice([0, 0, 2, 5])):
            given[option.name] = chance.choice(
                [one for one in CHOICES if FileOptions.validators()[option.name].accepts(one)] or [None]
            )
        outcomes.add(outcome(**given))
    assert outcomes == {True, "refused"}


def test_damaged_parquet_gives_a_graph_or_an_input_error():
    chance = random.Random(0)
    outcomes = set()
    content = parquet(pd.read_csv(io.StringIO(LONG), parse_dates=["time"]), compression=None)
    for _ in range(400):
        at = chance.randrange(len(content))
        outcomes.add(outcome(series=content[:at] + chance.randbytes(1) + content[at + 1 :], limit=10**7))
    assert outcomes == {True, "refused"}
