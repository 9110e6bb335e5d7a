"""However a request is spelt, each node gets its own readings, tolerance and limits."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import lipcore
from lipclient import Client
from tests.samples import npz
from tests.servers import command, refused, train

IDS = ["s1", "s2", "s3", "s10", "s20"]
FEATURES = ["flow", "heat", "plan"]
EDGES = [["s1", "s2", 1.0], ["s2", "s3", 0.5], ["s3", "s10", 2.0], ["s2", "s20", 1.5]]
ABSOLUTE = {"flow": 2.0, "heat": 0.0, "plan": 0.25}
TIME = "2024-03-01T00:00:00"

_random = np.random.default_rng(0)
HISTORY = _random.normal(size=(60, 5, 3)).round(2) + np.array([50, 20, 5])
X = HISTORY[-1]


@pytest.fixture(scope="module")
def model(stack):
    y = HISTORY @ [[1, 0.2], [-0.5, 0], [2, 1]] + np.arange(5)[:, None]
    graph = {"x": HISTORY.tolist(), "y": y.tolist(), "edges": EDGES, "node_ids": IDS, "feature_names": FEATURES}
    options = {"lipschitz_bound": 5, "epochs": 3, "linear_path": True}
    return train(stack, graph=graph | {"target_names": ["vm_pu", "va_degree"]}, **options)["model"]


@pytest.fixture(scope="module")
def client(stack):
    with Client(str(stack.http.base_url)) as client:
        yield client


@pytest.fixture(scope="module")
def expected(http, model):
    """By id: the interval, and limits that give neighbouring nodes different verdicts."""
    answer = http.post("/predict", json={"model": model, "x": X.tolist(), "tolerance": {"absolute": ABSOLUTE}}).json()
    rows = {}
    for place, node in enumerate(IDS):
        lower = np.array(answer["lower"][place])
        upper = np.array(answer["upper"][place])
        least, verdict = [(lower - 0.1, "within"), (upper + 0.1, "outside"), ((lower + upper) / 2, "undecided")][
            place % 3
        ]
        rows[node] = {"lower": lower, "upper": upper, "min": least.tolist(), "verdict": [verdict] * 2}
    return rows


class Shuffled:
    """The readings with their rows and columns in a random order, beside columns that the model does not read."""

    def __init__(self, seed, expected):
        random = np.random.default_rng(seed)
        spare = {f"spare{place}": random.normal(size=5).round(2) for place in range(seed % 3)}
        frame = pd.DataFrame(X, pd.Index(IDS, name="sensor"), FEATURES).assign(**spare)
        self.frame = frame.iloc[random.permutation(5), random.permutation(frame.shape[1])]
        self.ids = list(self.frame.index)
        self.names = list(self.frame.columns)
        self.readings = {"x": self.frame.to_numpy().tolist(), "node_ids": self.ids, "feature_names": self.names}
        self.edges = [EDGES[place] for place in random.permutation(len(EDGES))]
        listed = self.names if seed % 4 == 1 else [name for name in self.names if name in FEATURES]
        absolute = ABSOLUTE if seed % 4 == 3 else [ABSOLUTE.get(name, 7.0) for name in listed]
        by_id = {"nodes": {node: {"min": expected[node]["min"]} for node in random.permutation(IDS).tolist()}}
        by_position = {"min": [expected[node]["min"] for node in self.ids]}
        self.asked = {"tolerance": {"absolute": absolute}, "limits": by_id if seed % 2 else by_position}
        self.query = {name: json.dumps(value) for name, value in self.asked.items()}

    @property
    def long_table(self):
        return self.frame.assign(time=TIME).to_csv().encode()


def as_json(http, client, model, sent):
    return http.post("/predict", json={"model": model, **sent.readings, **sent.asked}).json()


def as_graph(http, client, model, sent):
    return http.post(
        "/predict", json={"model": model, "graph": sent.readings | {"edges": sent.edges}, **sent.asked}
    ).json()


def as_stored(http, client, model, sent):
    dataset = http.post("/datasets", json=sent.readings | {"edges": sent.edges}).json()["id"]
    return http.post("/predict", json={"model": model, "dataset": dataset, **sent.asked}).json()


def as_npz(http, client, model, sent):
    return http.post("/predict", params={"model": model, **sent.query}, content=npz(**sent.readings)).json()


def as_long_table(http, client, model, sent):
    return http.post("/predict", params={"model": model, **sent.query}, files={"readings": sent.long_table}).json()


def as_node_table(http, client, model, sent):
    files = {"nodes": sent.frame.to_csv().encode()}
    return http.post("/predict", params={"model": model, **sent.query}, files=files).json()


def as_tables_with_edges(http, client, model, sent):
    edges = pd.DataFrame(sent.edges, columns=["from", "to", "weight"]).to_csv(index=False).encode()
    files = {"readings": sent.long_table, "edges": edges, "directed": (None, "false")}
    return http.post("/predict", params={"model": model, **sent.query}, files=files).json()


def as_kserve(http, client, model, sent):
    inputs = [
        {"name": name, "shape": np.shape(value), "datatype": "FP64" if name == "x" else "BYTES", "data": value}
        for name, value in sent.readings.items()
    ]
    limits = {f"limits_{part}": json.dumps(value) for part, value in sent.asked["limits"].items()}
    request = {"inputs": inputs, "parameters": {"tolerance": sent.query["tolerance"], **limits}}
    outputs = {
        one["name"]: one["data"] for one in http.post(f"/v2/models/{model}/infer", json=request).json()["outputs"]
    }
    return outputs | {"limits": {"min": outputs["limits_min"]}}


def by_client(http, client, model, sent):
    answer = client.predict(model, sent.long_table, **sent.asked)
    return vars(answer) | {"limits": vars(answer.limits)}


def by_library(http, client, model, sent):
    loaded = lipcore.models.storage.from_bytes(client.weights(model))
    answer = lipcore.predict(loaded, sent.readings | {"edges": sent.edges}, **sent.asked)
    return vars(answer) | {"limits": vars(answer.limits)}


WAYS = [
    *(as_json, as_graph, as_stored, as_npz, as_long_table, as_node_table, as_tables_with_edges),
    *(as_kserve, by_client, by_library),
]


@pytest.mark.parametrize("way", WAYS)
def test_no_order_of_rows_or_columns_and_no_spare_column_changes_a_nodes_answer(http, client, model, expected, way):
    for seed in range(12):
        answer = way(http, client, model, Shuffled(seed, expected))
        assert sorted(answer["node_ids"]) == sorted(IDS), answer
        wanted = {name: [expected[node][name] for node in answer["node_ids"]] for name in expected["s1"]}
        for name in ("lower", "upper"):
            np.testing.assert_allclose(np.reshape(answer[name], (5, 2)), wanted[name], rtol=1e-9)
        assert np.reshape(answer["verdict"], (5, 2)).tolist() == wanted["verdict"]
        assert np.reshape(answer["limits"]["min"], (5, 2)).tolist() == wanted["min"]


def test_a_list_by_position_is_reported_only_where_rows_were_reordered(http, client, model, expected):
    sent = Shuffled(0, expected)
    assert f"order {sent.ids}" in " ".join(as_long_table(http, client, model, sent)["warnings"])
    assert as_node_table(http, client, model, sent)["warnings"] == []
    sent.frame = sent.frame.loc[IDS]
    assert as_long_table(http, client, model, sent)["warnings"] == []


def test_a_data_set_remembers_that_its_table_was_sorted(http, model, expected):
    sent = Shuffled(0, expected)
    edges = pd.DataFrame(EDGES, columns=["from", "to", "weight"]).to_csv(index=False).encode()
    files = {"series": sent.long_table, "edges": edges, "directed": (None, "false")}
    request = {"model": model, "dataset": http.post("/datasets", files=files).json()["id"]}
    assert "list by position" in " ".join(http.post("/predict", json=request | sent.asked).json()["warnings"])
    for _ in range(2):
        warnings = http.post("/predict", json=request | {"x": X.tolist()}).json()["warnings"]
        assert "send node_ids" in " ".join(warnings) and "Send feature_names" in " ".join(warnings)
    assert http.post("/predict", json=request | sent.readings).json()["warnings"] == []


def test_a_model_without_feature_names_takes_those_of_its_data_set(stack, http, client):
    graph = {"x": X.tolist(), "edges": [[0, 1], [1, 2]], "y": [[1.0], [2], [3], [4], [5]]}
    model = train(stack, graph=graph, lipschitz_bound=5, epochs=1)["model"]
    named = client.upload(graph | {"feature_names": FEATURES})
    plain = client.predict(model).predictions
    swapped = {"x": X[:, ::-1], "feature_names": FEATURES[::-1]}
    np.testing.assert_allclose(client.predict(model, swapped, dataset=named).predictions, plain)
    assert "taken by position" in " ".join(client.predict(model, swapped).warnings)


@pytest.mark.parametrize(
    ("listed", "order"), [("edcba", [0, 1, 2, 3, 4]), ("43210", [4, 3, 2, 1, 0]), ("21345", [1, 0, 2, 3, 4])]
)
def test_a_long_table_for_a_graph_without_ids_is_in_its_own_order_or_numbered(stack, client, listed, order):
    graph = {"x": X.tolist(), "edges": [[0, 1], [1, 2]], "y": [[1.0], [2], [3], [4], [5]], "feature_names": FEATURES}
    model = train(stack, graph=graph, lipschitz_bound=5, epochs=1)["model"]
    table = pd.DataFrame(X[order], columns=FEATURES).assign(sensor=list(listed), time=TIME).to_csv(index=False)
    answer = stack.http.post(f"/predict?model={model}", files={"series": table.encode()}).json()
    np.testing.assert_allclose(answer["predictions"][0], client.predict(model).predictions)


def ask_with_limits(http, model, table, **files):
    query = {"model": model, "tolerance": '{"absolute": 0}', "limits": '{"max": 900}'}
    return http.post("/predict", params=query, files={"limits": table, **files})


@pytest.mark.parametrize(
    "table",
    [
        b"id,min,vm_pu_max\ns10,1.5,\ns2,,700\n",
        b"Max VM_PU;note;Minimum (pu);detector\r\n700;x;;s2\r\n;y;1,5;s10\r\n",
        "Limits of 2024\n\nid\tva_degree_min\tmin\tvm_pu_max\ns10\t1.5\t1.5\t\ns2\t\t\t700\n".encode("utf-16"),
    ],
)
def test_limits_are_read_from_a_table(http, model, table):
    limits = ask_with_limits(http, model, table).json()["limits"]
    assert limits["min"] == [[None, None]] * 3 + [[1.5, 1.5], [None, None]]
    assert limits["max"] == [[900, 900], [700, 900]] + [[900, 900]] * 3


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (b"s1,45\n", "none of them is a limit"),
        (b"id,min\n", "no rows"),
        (b"id,min,speed_max\ns1,1,2\n", "'speed_max' looks like a limit"),
        (b"id,min,minimum\ns1,1,2\n", "repeats another column"),
        (b"min,max\n1,2\n", "one column of node ids"),
        (b"id,min\ns1,1\ns1,2\n", "row 3"),
        (b"id,min\ns1,slow\n", "must be a number"),
        (b"id,min\ns1,1\ns4,2\n", "'s4', which the graph lacks"),
    ],
)
def test_a_table_of_limits_that_cannot_be_applied_whole_is_refused(http, model, table, words):
    refused(ask_with_limits(http, model, table), 422, words)


def test_nothing_is_sent_twice_and_dropped(http, model, expected):
    table = b"id,min\ns1,1\n"
    sent = Shuffled(0, expected)
    both = ask_with_limits(http, model, table, readings=sent.long_table, document=json.dumps(sent.readings).encode())
    refused(both, 422, "Send the input once")
    query = {"model": model, "tolerance": '{"absolute": 0}', "limits": '{"nodes": {}}'}
    refused(http.post("/predict", params=query, files={"limits": table}), 422, "both limits.nodes and a file")
    twice = [("model", model), ("tolerance", '{"absolute": 9}'), ("tolerance", '{"relative": 0}')]
    refused(http.post("/predict", params=twice), 422, "tolerance is in the query string 2 times")
    labelled = http.post(f"/predict?model={model}", content=npz(x=X, y=np.zeros(5))).json()
    assert "['y'] in it are not read" in labelled["warnings"][0]
    options = {"readings": sent.long_table, "edge_values": (None, "distance")}
    assert "ignored: edge_values" in http.post(f"/predict?model={model}", files=options).json()["warnings"][0]


def test_the_client_sends_a_table_of_limits_beside_any_input(client, model, expected, tmp_path):
    sent = Shuffled(0, expected)
    frame = pd.DataFrame({"min": [3.0]}, pd.Index(["s3"], name="id"))
    frame.to_csv(path := tmp_path / "limits.csv")
    many = IDS * 200
    for data in (None, X, sent.readings, sent.long_table, npz(**sent.readings)):
        for table, nodes in ((frame, IDS), (path, many)):
            answer = client.predict(model, data, nodes=nodes, tolerance={"absolute": 0}, limits={"nodes": table})
            assert answer.limits.min[:5, 0].tolist() == [-np.inf, -np.inf, 3, -np.inf, -np.inf]
            assert answer.judged.sum() == 2 * nodes.count("s3")


@pytest.fixture
def predict(client, model):
    return lambda *flags: command("predict", model, "--url", client.url, "--tolerance", 1, *flags)


def test_the_command_counts_only_outputs_that_have_a_limit(predict, tmp_path):
    (tmp_path / "limits.csv").write_text("id,vm_pu_min\ns2,5000\n")
    result = predict("--min", "vm_pu=-900", "--limits", tmp_path / "limits.csv", "--check")
    assert result.exit_code == 7 and result.stdout.count("no limit") == 5
    assert all(count in result.stderr for count in ("within (4)", "outside (1)", "no limit (5)"))
    rows = list(csv.DictReader(io.StringIO(predict("--min", "vm_pu=-900", "--csv").stdout)))
    assert [(row["min"], row["max"]) for row in rows[:2]] == [("-900.0", ""), ("", "")]


@pytest.mark.parametrize("flags", [("--min", "{}"), ("--min", 0, "--nodes", "")])
def test_a_check_of_nothing_does_not_pass(predict, flags):
    result = predict(*flags, "--check")
    assert result.exit_code == 2 and "no row has one" in result.stderr


def test_a_repeated_flag_adds_up_by_name_or_is_refused(predict):
    limits = json.loads(predict("--min", "vm_pu=1", "--min", "va_degree=2", "--json").stdout)["limits"]
    assert limits["min"][0] == [1, 2]
    for flags in (("--nodes", "s1", "--nodes", "s2"), ("--absolute", 0), ("--min", "vm_pu=1,vm_pu=0")):
        assert predict(*flags).exit_code == 2
