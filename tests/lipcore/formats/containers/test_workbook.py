import io
from datetime import datetime

import pytest

from lipcore.errors import TooLargeError
from tests.files import EDGES, SPEEDS, TIMES, WIDE, read, refusal, said

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")

IDS = ["007", "Zürich", 773869]
MOMENTS = list(map(datetime.fromisoformat, TIMES))
READINGS = [["time", *IDS], *([moment, *row] for moment, row in zip(MOMENTS, SPEEDS, strict=True))]
ROADS = [["from", "to", "weight"], ["007", "Zürich", 0.5], ["Zürich", 773869, 2]]


def workbook(far_cell=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if far_cell:
        sheet[far_cell] = 1
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_one_workbook_gives_the_readings_and_the_edges():
    titled = [[None, "Speeds in March"], [], *([None, *row] for row in READINGS)]
    book = workbook(About=[["Made up"], ["for a test"]], Roads=ROADS, Speeds=titled)
    graph = read(series=book, edges=book)
    assert graph.hash == read(series=WIDE, edges=EDGES).hash and said(graph, "sheet 'Speeds' is read")


def test_cells_of_dates_and_of_times_of_day():
    rows = [["Date", "Time", *IDS], *([row[0].date(), row[0].time(), *row[1:]] for row in READINGS[1:])]
    assert read(series=workbook(Speeds=rows)).hash == read(series=WIDE).hash


def test_several_sheets_that_fit_are_listed():
    book = workbook(March=READINGS, April=READINGS[:3])
    refusal("'March', 'April'", "Set sheet", series=book)
    refusal("Did you mean 'April'", series=book, sheet="Apirl")
    graph = read(series=book, sheet="april")
    assert graph.snapshots == 2 and read(series=book, remembered=graph.file_options).hash == graph.hash


def test_an_error_names_the_row_of_the_sheet():
    refusal("row 7, column '007' is 'x'", series=workbook(Speeds=[[], ["Title"], *READINGS, [MOMENTS[0], "x", 1, 2]]))


def test_a_stray_cell_cannot_fill_the_memory():
    error = refusal("stray cell", series=workbook("XFD1000000", Speeds=READINGS), limit=10**7)
    assert isinstance(error, TooLargeError)


def test_a_damaged_workbook_is_named():
    refusal("looks like an Excel workbook", series=b"\xd0\xcf\x11\xe0" + bytes(600))
