"""HDF5, npz and npy. `DataFrame.to_hdf` of pandas 3.1, with PyTables 3.12, wrote the four frames of pandas.h5.gz."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from lipcore.errors import TooLargeError
from tests.files import WIDE, read, refusal, said, weights
from tests.samples import npz

h5py = pytest.importorskip("h5py")

FRAMES = Path(__file__).with_name("pandas.h5.gz")
READINGS = np.arange(24.0).reshape(4, 3, 2) + 0.5


def test_a_pandas_frame_gives_what_its_csv_gives():
    assert read(series=FRAMES, sheet="/speed").hash == read(series=WIDE).hash


def test_a_frame_with_a_zone_and_columns_of_several_types():
    graph = read(series=FRAMES, sheet="mixed")
    assert (graph.node_ids, graph.timestamps[0]) == (("11", "12", "13", "14"), "2024-03-12T23:50:00+01:00")
    assert graph.x[:2, :, 0].tolist() == [[1, 0.5, 4, 1], [2, 1.5, 5, 0]]


@pytest.mark.parametrize(
    ("sheet", "words"), [(None, "'mixed', 'speed'"), ("text", "never loaded"), ("appendable", "format 'table'")]
)
def test_a_frame_that_is_not_read_is_explained(sheet, words):
    refusal(words, series=FRAMES, sheet=sheet)


def test_nothing_is_unpickled_and_no_other_file_is_read(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["data"] = READINGS + 100
    (tmp_path / "raw").write_bytes(READINGS.tobytes())
    file = io.BytesIO()
    with h5py.File(file, "w") as store:
        store["speeds"] = READINGS
        store["speeds"].attrs["name"] = np.bytes_(pickle.dumps(Trap(), 0))
        store["data"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "data")
        store.create_dataset("outside", (4, 6), "f8", external=[(str(tmp_path / "raw"), 0, READINGS.nbytes)])
    assert np.array_equal(read(series=file.getvalue()).x, READINGS)
    refusal("pickled", series=npz(data=np.array([Trap()])))
    assert not (tmp_path / "unpickled").exists()


def test_a_small_hdf5_file_cannot_fill_the_memory():
    file = io.BytesIO()
    with h5py.File(file, "w") as store:
        store.create_dataset("data", (10**6, 10**5), "f8", chunks=True)
    assert isinstance(refusal("once unpacked", series=file.getvalue()), TooLargeError)


def test_the_readings_of_an_npz_are_numbered_by_the_edges_or_named_by_the_nodes():
    graph = read(series=npz(data=READINGS), edges="from,to\n0,2\n")
    assert np.array_equal(graph.x, READINGS) and weights(graph) == {("0", "2"): 1}
    files = {"series": npz(data=READINGS), "edges": "from,to\n317,311\n"}
    refusal("'317'", "sent as nodes", **files)
    assert read(**files, nodes="317\n314\n311\n").edges.index.tolist() == [[0], [2]]


def test_arrays_are_joined_in_time_and_take_markers_and_ignore():
    graph = read(series=[npz(data=READINGS[:1]), npz(speed=READINGS[1:])], missing_value=2.5, ignore="2")
    assert np.argwhere(graph.missing).tolist() == [[0, 1, 0]] and np.array_equal(graph.x[1:], READINGS[1:, :, :1])
    assert said(read(series=npz(data=READINGS), time_zone="UTC"), "ignored: time_zone")


def test_an_npy_may_be_the_matrix():
    file = io.BytesIO()
    np.save(file, np.array([[0, 0.5, 0], [0.5, 0, 2], [0, 2, 0]], ">f2"))
    assert weights(read(series=WIDE, edges=file.getvalue())) == {("007", "Zürich"): 0.5, ("773869", "Zürich"): 2}


def test_an_npz_that_holds_no_series_is_explained():
    refusal("'flow', 'speed'", "Set sheet", series=npz(flow=READINGS, speed=READINGS))
    refusal("[snapshots, sensors]", series=npz(data=np.zeros(3)))
    refusal("whole graph", series=npz(x=READINGS, edge_index=np.zeros((2, 0), int)))
