import gzip
import io
import tarfile
import zipfile

import pytest

from lipcore.errors import TooLargeError
from tests.files import CASE, EDGES, LONG, WIDE, read, refusal, said

HEADER, *ROWS = WIDE.splitlines(keepends=True)
DAYS = [(HEADER + row).encode() for row in ROWS]


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, lambda content: zipped({"a/table.csv": content, "__MACOSX/._table.csv": "\0", "README": "Hello"})],
    ids=["gzip", "zip"],
)
def test_any_file_may_be_packed(pack):
    assert read(series=pack(LONG.encode()), edges=pack(EDGES.encode())).hash == read(series=LONG, edges=EDGES).hash
    assert read(grid=pack(CASE.encode())).hash == read(grid=CASE).hash


def test_the_files_of_a_series_are_joined():
    expected = read(series=WIDE).hash
    turned = b"time;773869;Z\xfcrich;007\n2024-03-13 00:00;1250.5;42;59\n"
    assert read(series=[DAYS[1], turned, gzip.compress(DAYS[0]), b"Monday\n" + DAYS[1]]).hash == expected
    assert read(series=zipped(dict(zip(("1.csv", "2.csv", "10.csv"), DAYS, strict=True)))).hash == expected


def test_files_without_times_keep_their_order():
    assert read(series=zipped({"day10": "a\n3.5", "day9": "a\n1.5"})).x.ravel().tolist() == [1.5, 3.5]
    assert read(series=[b"a\n3.5", b"a\n1.5"]).x.ravel().tolist() == [3.5, 1.5]


def test_a_sensor_that_one_file_lacks_is_missing_there():
    graph = read(series=[DAYS[0], "time,007,Zürich\n2024-03-12 23:55,60,41.5\n".encode()])
    assert graph.missing[1, :, 0].tolist() == [False, False, True] and said(graph, "lack", "773869")


def test_an_error_names_the_file_and_its_row(tmp_path):
    paths = [tmp_path / "monday.csv", tmp_path / "tuesday.csv"]
    paths[0].write_bytes(DAYS[0])
    paths[1].write_bytes(DAYS[1].replace(b"41.5", b"4l.5"))
    refusal("row 2 of 'tuesday.csv', column 'Zürich' is '4l.5'", series=paths)
    refusal("same columns", "'file 2'", series=[DAYS[0], EDGES.encode()])
    refusal("'file 2'", "empty", series=[DAYS[0], b""])


def test_the_tables_of_one_zip_are_chosen_by_name():
    both = zipped({"speeds.csv": WIDE, "roads.csv": EDGES})
    refusal("'roads.csv', 'speeds.csv'", "edges_sheet", series=WIDE, edges=both)
    graph = read(series=both, edges=both, sheet="speeds.csv", edges_sheet="roads.csv")
    assert graph.hash == read(series=WIDE, edges=EDGES).hash


@pytest.mark.parametrize(
    "content",
    [gzip.compress(b"1\n" * 10**6), zipped(dict.fromkeys("abcd", b"1\n" * 200_000))],
    ids=["one file", "all files together"],
)
def test_a_small_archive_cannot_fill_the_memory(content):
    assert isinstance(refusal("once unpacked", series=content, limit=10**6), TooLargeError)


def test_what_cannot_be_unpacked_is_named():
    refusal("not a whole gzip", series=gzip.compress(DAYS[0])[:-9])
    refusal("no table", series=zipped({}))
    refusal("within archives", series=gzip.compress(gzip.compress(gzip.compress(gzip.compress(DAYS[0])))))
    refusal("a tar archive", series=gzip.compress(tarfile.TarInfo("speeds.csv").tobuf()))
