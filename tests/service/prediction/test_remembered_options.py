"""A model remembers how its training files were read, through the service, the client and the command."""

import json

import numpy as np
import pandas as pd
import pytest

from lipclient import Client
from tests.files import network
from tests.servers import command, refused

TIMES = pd.date_range("2025-03-13", periods=120, freq="h")
SPEEDS = pd.DataFrame(np.random.default_rng(0).normal(80, 3, (120, 3)).round(1), TIMES, ["a", "b", "c"])
SPEEDS.iloc[5, 1] = -99.9
SPEEDS.iloc[90, 2] = 255
SAVED = {"sep": ";", "decimal": ",", "index_label": "Zeit", "date_format": "%d/%m/%Y %H:%M"}
TOMORROW = [b"Zeit;a;b;c\n01/04/2025 07:00;81;79;80\n", b"Zeit;a;b;c\n01/04/2025 08:00;82;255;-99,9\n"]


@pytest.fixture(scope="module")
def url(stack):
    return str(stack.http.base_url)


@pytest.fixture(scope="module")
def model(url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    for day, readings in SPEEDS.groupby(SPEEDS.index.day):
        readings.to_csv(folder / f"day{day}.csv.gz", **SAVED)
    (folder / "roads.csv").write_text("from,to\na,b\nb,c\n")
    result = command(
        *("train", "--series", folder / "day*.csv.gz", "--edges", folder / "roads.csv", "--url", url, "--json"),
        *("--missing-value", "-99,9", "--missing-value", 255, "--time-zone", "Europe/Berlin"),
        *("--bound", 2, "--epochs", 1, "--window", 2, "--horizon", 1),
    )
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["result"]


def predict(http, model, **options):
    files = [("readings", content) for content in TOMORROW]
    return http.post(f"/predict?model={model['model']}", files=files, data=options).json()


def test_the_client_and_the_command_send_several_files_and_markers(url, model):
    with Client(url) as client:
        edges = b"from,to\na,b\nb,c\n"
        days = [SPEEDS[:24].to_csv(**SAVED).encode(), SPEEDS[24:].to_csv(**SAVED).encode()]
        data = client.upload(series=days, edges=edges, missing_value=["-99,9", 255], time_zone="Europe/Berlin")
    assert (data.id, data.snapshots, data.missing_readings) == (model["dataset"], 120, 2)


def test_new_files_need_no_options(http, model):
    assert model["file_options"].items() >= {"time_zone": "Europe/Berlin", "day_first": True}.items()
    answer = predict(http, model)
    assert answer["filled"] == [False, True, True]
    assert not any("local time" in warning for warning in answer["warnings"])


def test_an_option_in_the_request_wins(http, model):
    answer = predict(http, model, missing_value="-99,9", time_zone="UTC")
    assert answer["filled"] == [False, False, True]
    assert any("at UTC+00:00, but those of the training data were at UTC+01:00" in text for text in answer["warnings"])


def test_a_marker_in_json_is_a_reading_with_a_warning(http, model):
    readings = {"x": [[[81], [79], [80]], [[82], [255], [80]]], "timestamps": ["2025-04-01T07:00", "2025-04-01T08:00"]}
    warnings = " ".join(http.post("/predict", json={"model": model["model"], **readings}).json()["warnings"])
    assert "1 reading(s) in x are 255" in warnings and "in local time, with no zone" in warnings
    assert "None" not in warnings


def test_a_pandapower_file_is_told_where_it_goes(http, url, model, tmp_path):
    (tmp_path / "net.json").write_text(text := network(bus={0: {"vn_kv": 20}}))
    refused(http.post("/datasets", json=json.loads(text)), 422, "pandapower network")
    refused(http.post(f"/predict?model={model['model']}", files={"readings": text.encode()}), 422, "as grid")
    result = command("predict", model["model"], tmp_path / "net.json", "--url", url)
    assert result.exit_code == 2 and "pandapower network" in result.stderr and "--grid" in result.stderr
