"""Whatever a file holds, it gives a graph or an InputError."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from lipcore import InputError, read_graph
from lipcore.formats.npz import read_arrays
from lipcore.graph.document import FIELDS
from lipcore.graph.summary import summarise
from tests.damage import BOTH, changed, changed_bytes, outcomes
from tests.files import CASE, EDGES, FEEDER, LONG, NODES, line, network, parquet, read, refusal
from tests.samples import npz

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DOCUMENT = {
    "x": [[[1, 2], [3, None], [5, 6]]] * 2,
    "edges": [["a", 1, 0.5], [1, 1, 2]],
    "edge_attr": [[1], [2]],
    "y": [["u", "v", None]] * 2,
    "split": [0, 1, 2],
    "graph_index": [0, 0, 1],
    "node_ids": ["a", "b", "c"],
    "feature_names": ["p", "q"],
    "class_names": ["u", "v"],
    "timestamps": ["2024-03-01T00:00Z", "2024-03-01T00:05Z"],
    "directed": True,
}
ARRAYS = {"x": np.ones((3, 2)), "edge_index": [[0, 1], [1, 2]], "y": [0, 1, 1]}


def stored(graph):
    """What the service does with every graph."""
    assert np.isfinite(graph.x).all() and (graph.edges.weight > 0).all() and len(graph.hash) == 64
    json.dumps([summarise(graph), graph.warnings], allow_nan=False, ensure_ascii=False).encode()


def test_a_document():
    def attempt(chance):
        document = changed(DOCUMENT, chance)
        stored(read_graph(document if isinstance(document, dict) else {}))

    assert outcomes(800, attempt, InputError) == BOTH


def test_an_npz_with_arrays_of_any_type_and_shape():
    kinds = ["?", "i1", ">i8", "u8", "f2", ">f4", "g", "c8", "U1", ">U2", "S1", "V4", "M8[s]", "m8[s]", "i4,f4", "U0"]
    shapes = [(), (0,), (1,), (2,), (3,), (3, 2), (2, 2), (2, 3), (3, 0), (0, 2), (2, 1), (1, 3, 2), (1, 1, 1, 1)]

    def attempt(chance):
        kind = np.dtype(chance.choice(kinds))
        shape = chance.choice(shapes)
        size = int(np.prod(shape)) * kind.itemsize
        raw = chance.choice([bytes(size), chance.randbytes(size), b"\1" * size])
        array = np.frombuffer(raw, kind).reshape(shape) if size else np.zeros(shape, kind)
        name = chance.choice(list(FIELDS))
        arrays = {key: one for key, one in ARRAYS.items() if (key, name) != ("edge_index", "edges")}
        stored(read_graph(read_arrays(npz(**arrays | {name: array}))[0]))

    assert outcomes(1000, attempt, InputError) == BOTH


@pytest.mark.filterwarnings("ignore:Data type alias", "ignore:Reading `.npy`")
def test_an_npz_with_a_damaged_header():
    def attempt(chance):
        header = repr(changed({"descr": "<f4", "fortran_order": False, "shape": [3, 2]}, chance))
        header = header.replace("[", "(").replace("]", ",)").encode()
        member = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(64)
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("x.npy", changed_bytes(member, chance) if chance.random() < 0.3 else member)
        stored(read_graph(read_arrays(file.getvalue())[0]))

    assert outcomes(500, attempt, InputError) == BOTH


def test_dates():
    dates = ["2024-03-31", "2024-10-27", "31/03/24", "1.3.2024", "20240301", "1 Mar 24", "Mon, March 1st 2024"]
    dates += ["0001-01-01", "0000-01-01", "9999-12-31", "2024-02-30", "2024-03", "", "1e18", "-5", "45352.5", "9" * 20]
    clocks = ["", " 02:30", "T00:00:00.123456789", " 24:00", " 25:61", " 1:05 pm", " 13:05pm", "T0", "_23:59:60"]
    zones = ["", "", "", "Z", "+01:00", "-23:59", "+99:99", " UTC", " CET", " GMT+3", "+01:00:00.5", " ٣"]
    options = [{}, {}, {"day_first": True}, *({"time_zone": one} for one in ("Europe/Paris", "Europe", "/a", "UTC"))]
    options += [{"time_unit": unit} for unit in ("s", "ns", "spreadsheet", "digits")]

    def attempt(chance):
        date, clock, zone = (chance.sample(pieces, 2) for pieces in (dates, clocks, zones))
        times = [date[0] + clock[0] + zone[0], chance.choice(date) + clock[1] + chance.choice(zone)]
        series = "time;a\n" + "".join(f"{time};{at}\n" for at, time in enumerate(times))
        stored(read(series=series, **chance.choice(options)))

    assert outcomes(600, attempt, InputError) == BOTH


def test_a_pandapower_network():
    tap = {"tap_side": "hv", "tap_pos": 3, "tap_neutral": 1, "tap_step_percent": 2.5, "tap_changer_type": "Ideal"}
    tables = FEEDER | {
        "trafo": {0: FEEDER["trafo"][0] | tap | {"pfe_kw": 5, "i0_percent": 1}},
        "line": {0: line(2, 9, parallel=2)},
        "switch": {0: {"bus": 2, "element": 9, "et": "b", "z_ohm": 4}},
    }
    whole = json.loads(network(**tables))
    assert outcomes(600, lambda c: stored(read(grid=json.dumps(changed(whole, c)))), InputError) == BOTH


def test_the_numbers_of_a_matpower_case():
    words = CASE.split(" ")
    places = [at for at, word in enumerate(words) if word.replace(".", "").isdigit()]

    def attempt(chance):
        odd = {at: chance.choice(["0", "-1", "1e308", "5e-324", "1e-200", "1e38"]) for at in chance.sample(places, 4)}
        stored(read(grid=" ".join(odd.get(at, word) for at, word in enumerate(words))))

    assert outcomes(400, attempt, InputError) == BOTH


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_parquet(version):
    pytest.importorskip("pyarrow")
    frame = pd.read_csv(io.StringIO(NODES), dtype={"id": str}).set_index("id")
    content = parquet(frame, data_page_version=version, compression=None, row_group_size=2, write_page_checksum=True)
    assert outcomes(200, lambda c: stored(read(nodes=changed_bytes(content, c), limit=10**7)), InputError) == BOTH


def test_any_bytes_in_any_table():
    files = {"series": LONG.encode(), "edges": EDGES.encode()}

    def attempt(chance):
        name = chance.choice(list(files))
        encoding = chance.choice([None, "utf-7", "unicode_escape", "rot13", "hex"])
        stored(read(**files | {name: changed_bytes(files[name], chance)}, encoding=encoding))

    assert outcomes(200, attempt, InputError) == BOTH


# Each input below is long enough that a loop or a pattern which takes the square of its length would not end.


@pytest.mark.parametrize("piece", ["1", " ", "'", "''", "a", ".bus(", "[", "%{\n", "1e"])
def test_a_long_run_in_a_case(piece):
    refusal(grid="mpc.a = " + piece * 300_000 + "!")


@pytest.mark.parametrize("piece", ["1", "1,", " ", "a", "mar", "1 ", "(", "\u0301\u0316"])
def test_long_runs_in_cells(piece):
    cell = piece * (130_000 // len(piece))
    refusal(series="time;a\n" + "".join(f"1{cell}!{row};1\n" for row in range(12)), time_column="time")


def test_a_long_run_of_accents_in_a_label():
    label = "a" + "\u0301" * 10**6 + "\u0316" * 10**6
    assert read_graph({"x": [[0]], "y": [label]}).labels.classes == (label,)


def test_many_columns_of_times():
    refusal(series=",".join(["08:00"] * 60_000), series_header=False)


def test_many_columns_and_many_names():
    series = ",".join(f"s{at}" for at in range(30_000)) + "\n" + ",".join(["1"] * 30_000)
    assert read(series=series, ignore=",".join(["9"] * 5000)).nodes == 29_999


def test_indexes_that_share_a_hash():
    buses = {at * (2**61 - 1): {"vn_kv": 1} for at in range(1000)}
    refusal("index of each row", grid=network(bus=buses))


def test_an_encoding_for_host_names():
    refusal("not known", series=b"a\0-" + b"a" * 10**6, encoding="punycode")
