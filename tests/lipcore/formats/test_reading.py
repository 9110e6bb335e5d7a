"""New readings are read as a model's training files were."""

from dataclasses import replace

from lipcore import Options, fit
from lipcore.models.storage import from_bytes, to_bytes
from tests.files import read, refusal, said

TRAINING = (
    "Nr;Datum;Stelle;Tempo;Güte\n"
    "1;13/03/2024 08:00;Süd;61,5;9\n2;13/03/2024 08:00;Ost;-1;9\n"
    "3;13/03/2024 08:05;Süd;60,5;9\n4;13/03/2024 08:05;Ost;255;9\n"
)
TOMORROW = "Nr;Datum;Stelle;Tempo;Güte\n5;01/04/2024 08:00;Süd;1,250;9\n6;01/04/2024 08:00;Ost;-1;9\n"
REMEMBERED = read(series=TRAINING, missing_value=[-1, 255], time_zone="Europe/Berlin", ignore="Güte").file_options


def test_what_was_given_and_what_was_found_is_remembered():
    assert REMEMBERED == {
        "day_first": True,
        "decimal": "comma",
        "id_column": "Stelle",
        "ignore": ["Nr", "Güte"],
        "missing_value": [-1, 255],
        "time_column": ["Datum"],
        "time_zone": "Europe/Berlin",
    }


def test_a_file_that_is_ambiguous_alone_needs_no_options():
    refusal("day_first", series=TOMORROW)
    graph = read(series=TOMORROW, remembered=REMEMBERED)
    assert (graph.timestamps, graph.feature_names) == (("2024-04-01T08:00:00+02:00",), ("Tempo",))
    assert graph.missing.ravel().tolist() == [True, False] and graph.x[0, 1, 0] == 1.25
    assert said(graph, "As in training, -1") and not said(graph, "255")


def test_what_was_remembered_is_handed_on():
    assert read(series=TOMORROW, remembered=REMEMBERED).file_options == REMEMBERED


def test_a_model_that_is_tuned_on_arrays_keeps_the_options_of_its_start():
    rows = "".join(f"n{node},{node % 7}.5,{node % 2}\n" for node in range(20))
    graph = read(nodes="id,speed,label\n" + rows, missing_value=-1)
    options = Options(lipschitz_bound=2, epochs=1)
    tuned = fit(replace(graph, file_options=None), options, init=fit(graph, options))
    assert from_bytes(to_bytes(tuned)).file_options == {"id_column": "id", "missing_value": -1}


def test_an_option_wins():
    options = {"missing_value": "NA", "time_zone": "UTC", "day_first": False, "decimal": "point"}
    graph = read(series=TOMORROW, remembered=REMEMBERED, **options)
    assert graph.timestamps == ("2024-01-04T08:00:00+00:00",) and graph.x.ravel().tolist() == [-1, 1250]


def test_a_file_of_another_layout_is_read_as_it_is():
    graph = read(series="time,Ost,Süd\n2024-04-01 08:00,255,58.25\n", remembered=REMEMBERED)
    assert graph.missing.ravel().tolist() == [True, False] and graph.x[0, 1, 0] == 58.25
