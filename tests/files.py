"""Small files of each kind, as text, and what the tests of the readers share."""

import io
import json

import numpy as np
import pytest

import lipcore

WIDE = """time,007,Zürich,773869
2024-03-12 23:50,61.5,40,30.25
2024-03-12 23:55,60,41.5,31
2024-03-13 00:00,59,42,1250.5
"""
SPEEDS = [[61.5, 40, 30.25], [60, 41.5, 31], [59, 42, 1250.5]]
TIMES = ("2024-03-12T23:50:00", "2024-03-12T23:55:00", "2024-03-13T00:00:00")
EDGES = "from,to,weight\n007,Zürich,0.5\nZürich,773869,2\n"
MATRIX = ",007,Zürich,773869\n007,0,0.5,0\nZürich,0.5,0,2\n773869,0,2,0\n"
NODES = "id,age,score,label\n007,31,0.5,spam\nZürich,45,-1.5,ham\n773869,22,3,\n"
LONG = "time,sensor,speed,flow,state\n" + "".join(
    f"{time},{sensor},{speed},{10 * step + column + 0.5},{'jam' if speed < 41 else 'free'}\n"
    for step, time in enumerate(TIMES)
    for column, (sensor, speed) in enumerate(zip(("007", "Zürich", "773869"), SPEEDS[step], strict=True))
)

CASE = """function mpc = tiny
% Four buses; one is cut off. It's 100% made up.
mpc.version = '2';
mpc.baseMVA = 100;
mpc.bus = [
    10 3 5  1  0 0 1 1.02 0 138 1 1.1 0.9;
    20 2 20 4  0 0 1 1    0 138 1 1.1 0.9;
    7  1 45 15 0 9 1 1    0 138 1 1.1 0.9;  % a shunt
    99 4 0  0  0 0 1 1    0 138 1 1.1 0.9;
];
mpc.gen = [
    10 50 3 99 -99 1.04 100 1 200 0;
    20 30 7 99 -99 1.01 100 1 200 0;
    20 70 7 99 -99 1.09 100 0 200 0;
];
mpc.branch = [
    10 20 0.03 0.04 0.2 0 0 0 0   0 1;
    20 10 0.04 0.03 0   0 0 0 0   0 1;
    20 7  0    0.25 0   0 0 0 0.8 0 1;
    10 7  0    0.1  0   0 0 0 0   0 0;
    7  99 0    0.1  0   0 0 0 0   0 1;
];
mpc.bus_name = {'North % 1'; 'O''Hare }'; 'c'; 'd'};
"""


def network(**tables):
    """pandapower JSON with these tables, each a mapping from an index to a row."""

    def frame(rows):
        columns = list(dict.fromkeys(name for row in rows.values() for name in row))
        data = [[row.get(name) for name in columns] for row in rows.values()]
        content = json.dumps({"columns": columns, "index": list(rows), "data": data})
        return {"_module": "pandas.core.frame", "_class": "DataFrame", "_object": content, "orient": "split"}

    parts = {name: frame(rows) for name, rows in tables.items()} | {"sn_mva": 10}
    return json.dumps({"_module": "pandapower.auxiliary", "_class": "pandapowerNet", "_object": parts})


def line(one, other, **more):
    """5 Ω, which is 8 per unit of admittance at 20 kV and 10 MVA."""
    return {"from_bus": one, "to_bus": other, "length_km": 2, "r_ohm_per_km": 1.5, "x_ohm_per_km": 2} | more


FEEDER = {
    "bus": {4: {"vn_kv": 110, "name": 1}, 2: {"vn_kv": 20, "name": 2}, 9: {"vn_kv": 20, "name": 3}},
    "ext_grid": {0: {"bus": 4, "vm_pu": 1.02}},
    "load": {0: {"bus": 9, "p_mw": 2, "q_mvar": 1, "scaling": 0.5}},
    "line": {0: line(2, 9)},
    "trafo": {
        0: {"hv_bus": 4, "lv_bus": 2, "sn_mva": 25, "vn_hv_kv": 110, "vn_lv_kv": 20, "vk_percent": 10, "vkr_percent": 1}
    },
}


def parquet(frame, **options):
    file = io.BytesIO()
    frame.to_parquet(file, **options)
    return file.getvalue()


def read(**given):
    """`read_files`, where text is a file's content."""
    files = ("series", "nodes", "edges", "grid")
    return lipcore.read_files(
        **{name: one.encode() if name in files and isinstance(one, str) else one for name, one in given.items()}
    )


def refusal(*words, **given):
    with pytest.raises(lipcore.InputError) as caught:
        read(**given)
    assert [word for word in words if word not in str(caught.value)] == [], caught.value
    return caught.value


def said(graph, *words):
    """Whether one warning holds all these words."""
    return any(all(word in warning for word in words) for warning in graph.warnings)


def weights(graph):
    """By the ids at the two ends, which are sorted unless the graph is directed."""
    order = tuple if graph.edges.directed else lambda ends: tuple(sorted(ends))
    ends = np.array(graph.node_ids or range(graph.nodes))[graph.edges.index.T].tolist()
    return dict(zip(map(order, ends), graph.edges.weight.tolist(), strict=True))
