"""The back-test page and the tab of versions, in headless Chromium."""

from dataclasses import replace

import pytest

import lipcore
from lipcore.models.storage import to_bytes
from tests.browser import NARROW, number
from tests.samples import corridor, npz

pytest_plugins = ["tests.browser"]


def test_two_versions_are_back_tested_promoted_and_rolled_back(console, http):
    data = corridor(100, nodes=3) | {"node_ids": ["<b>a</b>", "b&c", "d"]}
    dataset = http.post("/datasets", content=npz(**data)).json()["id"]
    model = lipcore.fit(data, lipcore.Options(window=3, horizon=2, lipschitz_bound=3, epochs=1), device="cpu")
    for version in (model, replace(model, error_band=None)):
        stored = http.post(f"/models?name=tested&dataset={dataset}", content=to_bytes(version)).json()
    console.open(f"models/{stored['id']}/versions")
    console.press("Make current")
    console.sees("it no longer has a band")
    console.sees("tested means version 2")
    console.press("Roll back")
    console.sees("tested means version 1")
    assert [row[3] for row in console.rows("Promotions")] == ["Rolled back", "On request", "When imported"]

    console.press("Back-test")
    console.field("From").fill("2024-03-01 20:00")
    console.field("Alarm below").fill("40")
    console.press("Run the back-test")
    rows = console.rows("Scores")
    job = console.page.url.rpartition("/")[2]
    result = http.get(f"/jobs/{job}").json()["result"]
    assert [row[0] for row in rows[:3]] == ["tested:2", "tested:1", "Repeat the last value"]
    assert float(number(rows[1][1])) == pytest.approx(result["models"][1]["metrics"]["mae"], rel=0.01)
    assert rows[1][5:] == [*map(str, result["models"][1]["alarms"].values()), "0%"]
    worst = max(result["models"][0]["per_node"], key=lambda node: node["mae"])["node"]
    last = http.get(f"/jobs/{job}/series", params={"node": worst}).json()["outputs"][-1]
    drawn = console.traces("Forecasts against the truth")
    assert (drawn["What happened"], drawn["tested:1"]) == (last["truth"], last["predictions"][1])
    by_hour = console.traces("by time of day")["tested:1"]
    assert [error for error in by_hour if error] == [hour["mae"] for hour in result["models"][1]["per_hour"]]
    console.page.set_viewport_size(NARROW)
    console.page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
