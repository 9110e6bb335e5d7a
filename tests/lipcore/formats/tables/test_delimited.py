import re

import numpy as np
import pytest

from tests.files import EDGES, LONG, MATRIX, NODES, SPEEDS, TIMES, WIDE, read, refusal, said


def each_row(change):
    return lambda text: "".join(change(row) + "\n" for row in text.splitlines())


SAVED = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "a BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "old Mac lines": lambda text: text.replace("\n", "\r"),
    "split accents": lambda text: text.replace("ü", "u\u0308"),
    "a title": lambda text: "Ring road; March\n\n" + text,
    "a padded title": lambda text: "Ring road,,,\nExported by,Ana,,\n,,,\n" + text,
    "a title with a comma": lambda text: "Ring road, March\n\n" + text,
    "remarks": lambda text: "# made by a script\n" + text,
    "Excel's hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("\n", "\n\n  \n") + ",,\n",
    "trailing separators": each_row(lambda row: row + ","),
    "quotes": each_row(lambda row: ",".join(f'"{cell}"' for cell in row.split(","))),
    "an id as a float": lambda text: text.replace("773869", "773869.0"),
    "thousands": lambda text: text.replace("1250.5", '"1,250.5"'),
}
SETS = {
    "wide": ("series", {"series": WIDE, "edges": EDGES}),
    "long": ("series", {"series": LONG, "edges": EDGES, "target": "state"}),
    "nodes": ("nodes", {"nodes": NODES, "edges": EDGES}),
    "list": ("edges", {"series": WIDE, "edges": EDGES}),
    "matrix": ("edges", {"series": WIDE, "edges": MATRIX}),
}


def test_a_tidy_file_needs_no_guess():
    graph = read(series=WIDE, edges=EDGES, directed=False)
    assert np.array_equal(graph.x[..., 0], SPEEDS)
    assert (graph.node_ids, graph.timestamps, graph.warnings) == (("007", "Zürich", "773869"), TIMES, ())


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_gives_the_same_graph(kind, saved):
    file, given = SETS[kind]
    assert read(**given | {file: SAVED[saved](given[file])}).hash == read(**given).hash


@pytest.mark.parametrize(
    ("saved", "words"),
    [("decimal commas", "decimal comma"), ("Windows-1252", "set encoding"), ("a title", "from row 3")],
)
def test_a_guess_about_the_text_is_reported(saved, words):
    assert said(read(series=SAVED[saved](WIDE)), words)


@pytest.mark.parametrize(
    ("series", "words"),
    [
        ("Title\n\n" + WIDE.replace("41.5", "fast"), ["series, row 5, column 'Zürich' is 'fast'", "number"]),
        (WIDE.replace("41.5", "inf"), ["row 3", "finite"]),
        (WIDE.replace("41.5", "1e39"), ["row 3", "finite"]),
        (WIDE.replace(",41.5", ""), ["row 3 has 3 cell(s)", "row 1 has 4"]),
        (WIDE.replace("41.5", "41,5"), ["row 3 has 5 cell(s)"]),
        ("a,b\n1,5,2,5\n3,5,4,5\n", ["row 2 has 4 cell(s)"]),
        (WIDE.replace("41.5", '"41,5"'), ["row 3", "decimal point"]),
        (WIDE.replace("1250.5", '"1250.5'), ["row 4", "unclosed quote"]),
        (WIDE.replace("41.5", "41\0"), ["row 3", "NUL"]),
        (WIDE + "Total,1,2,3\n", ["row 5", "'Total'"]),
        (WIDE.replace("Zürich", "007"), ["'007'", "column 2 and column 3"]),
        (WIDE.replace("Zürich", ""), ["column 3", "no name"]),
        (WIDE.splitlines()[0], ["no readings"]),
        ("\n", ["empty"]),
        (b"PK\x03\x04", ["Excel", "CSV"]),
        ('{"x": [[1]]}', ["CSV"]),
        (b"a,b\n\x81,2", ["UTF-8"]),
    ],
)
def test_a_fault_is_named(series, words):
    refusal(*words, series=series)


def test_a_number_with_two_readings_needs_the_decimal_mark():
    series = "a;b\n1,250;2\n3;4\n"
    refusal("row 2", "'1,250'", "decimal", series=series)
    assert read(series=series, decimal="comma").x[0, 0, 0] == 1.25
    assert read(series=series, decimal="point").x[0, 0, 0] == 1250
    assert said(read(series=series.replace(",", ".")), "1.250", "decimal")


def test_options_correct_the_guesses_about_the_text():
    assert read(series="Тверь,b\n1,2\n".encode("cp1251"), encoding="cp1251").node_ids == ("Тверь", "b")
    assert read(series="north,south\na,b\n1,2\n", skip_rows=1).node_ids == ("a", "b")
    assert read(series="a;1,b;2\n1,2\n", separator="comma").node_ids == ("a;1", "b;2")
    refusal("encoding", "not known", series=b"\xff,b\n1,2", encoding="base64")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["a", "€uro", "Öl", "a–b", "m²"])
def test_a_short_file_is_decoded_exactly(encoding, name):
    series = f"id1,{name}\n1,2\n".encode(encoding)
    assert read(series=series).node_ids == ("id1", name)
    assert read(series=series, encoding=encoding).node_ids == ("id1", name)


def test_a_named_encoding_always_wins():
    also_valid_utf8 = "Рё,b\n1,2\n".encode("cp1251")
    assert read(series=also_valid_utf8, encoding="cp1251").node_ids == ("Рё", "b")
    assert read(series="a,b\n1,2\n".encode("utf-8-sig"), encoding="utf-8").node_ids == ("a", "b")
    refusal("series is not utf-8", "encoding", series=WIDE.encode("cp1252"), encoding="utf-8")
    refusal("'auto'", "not known", series=WIDE, encoding="auto")
