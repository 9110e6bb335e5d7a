import contextlib
import io
import zipfile

import numpy as np
import pytest

from lipcore import InputError, read_graph
from lipcore.errors import TooLargeError
from lipcore.formats.npz import read_arrays
from tests.samples import npz


def test_a_file_reads_like_its_document(tmp_path):
    document = {"x": [[1.0], [2.0]], "edge_index": [[0], [1]], "y": ["é", "b"], "directed": True}
    (tmp_path / "g.npz").write_bytes(npz(**document, notes=[1]))
    graph = read_graph(tmp_path / "g.npz")
    assert graph.hash == read_graph(document).hash
    assert "'notes'" in graph.warnings[0]


@pytest.mark.parametrize("name", ["y", "unknown"])
def test_a_pickle_is_refused(name):
    with pytest.raises(InputError, match=f"'{name}'.*pickled"):
        read_arrays(npz(x=np.zeros((1, 1)), **{name: np.array([{}], object)}))


def test_a_bomb_is_refused():
    content = npz(x=np.zeros((1000, 1000)))
    assert len(content) < 10_000
    with pytest.raises(TooLargeError, match="past the limit of 100,000"):
        read_arrays(content, limit=100_000)


def test_a_header_that_claims_a_huge_array_is_refused():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**9,) * 2})
    with pytest.raises(TooLargeError):
        read_arrays(file.getvalue())


def test_damage_is_an_input_error_or_harmless():
    content = npz(x=np.arange(6.0).reshape(3, 2))
    for position in range(len(content)):
        with pytest.raises(InputError, match="not a whole"):
            read_arrays(content[:position])
        flipped = content[:position] + bytes([content[position] ^ 0xFF]) + content[position + 1 :]
        with contextlib.suppress(InputError):
            assert all(array.tolist() == [[0, 1], [2, 3], [4, 5]] for array in read_arrays(flipped)[0].values())


@pytest.mark.parametrize("change", [np.ascontiguousarray, np.asfortranarray, lambda x: x.astype(">f8")])
def test_a_large_array_that_is_not_packed_is_read_and_its_checksum_checked(change):
    x = change(np.random.default_rng(0).normal(size=(1000, 150)).astype(np.float32))
    np.savez(file := io.BytesIO(), x=x)
    content = bytearray(file.getvalue())
    read = read_graph(read_arrays(bytes(content))[0]).x
    assert np.array_equal(read, x) and read.flags.writeable and read.flags.aligned
    content[500_000] ^= 1
    with pytest.raises(InputError, match="CRC"):
        read_arrays(bytes(content))


def test_many_readings_are_checked_to_the_last_and_lose_the_sign_of_zero():
    x = np.full((1000, 150), -0.0, np.float32)
    assert not np.signbit(read_graph({"x": x}).x).any()
    x[-1, -1] = np.nan
    with pytest.raises(InputError, match="node 999, feature 149"):
        read_graph({"x": x})
