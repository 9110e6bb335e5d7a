"""The console never shows a false all-clear: every verdict on screen belongs to the inputs on screen."""

import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import lipcore
from lipcore.models.storage import to_bytes
from tests.browser import NARROW, holds, predict
from tests.samples import ROOT, flows, npz, roads, waves
from tests.servers import FOREVER, submit, train

pytest_plugins = ["tests.browser"]

GRID = ROOT / "examples/grid"
BUSES = ["10", "20", "30", "40", "50", "60"]
TOLERANCE = {"relative": 0.02}


@pytest.fixture(scope="module")
def valley(stack, http):
    files = {"grid": (GRID / "valley.m").read_bytes(), "series": (GRID / "history.csv").read_bytes()}
    dataset = http.post("/datasets", files=files, data={"target": "va_degree,vm_pu"}).json()["id"]
    options = {"input_scale": "standard", "output_scale": "standard", "lipschitz_bound": 20, "epochs": 2}
    return train(stack, dataset=dataset, **options)["model"]


def schedule(peak=None):
    """A day of light load. The hour `peak` has the history's heaviest load, which takes bus 60 under 0.95 pu."""
    history = pd.read_csv(GRID / "history.csv")
    lowest = history.groupby("time")["vm_pu"].min()
    light = lowest.index[lowest.between(0.96, 0.97)]
    times = [lowest.idxmin() if hour == peak else light[hour] for hour in range(24)]
    hours = [history[history["time"] == time].assign(time=f"2024-02-01T{at:02}:00") for at, time in enumerate(times)]
    return pd.concat(hours)[["time", "bus", "p_mw", "q_mvar"]]


def readings(table):
    return table[["p_mw", "q_mvar"]].to_numpy().reshape(24, 6, 2).tolist()


def save(path, text):
    """Moves the file's time on, as an edit a minute later would."""
    later = path.stat().st_mtime + 60 if path.exists() else None
    path.write_text(text)
    if later:
        os.utime(path, (later, later))
    return path


def as_file(table):
    return {"name": "day.csv", "mimeType": "text/csv", "buffer": table.to_csv(index=False).encode()}


def ask_about_voltage(console, model):
    console.open(f"models/{model}")
    console.field("Output").select_option(label="vm_pu")
    console.enter("At least", 0.95)


def refuses(console, words):
    expect(console.page.get_by_role("alert")).to_contain_text(words)
    assert shows_no_verdict(console)


def shows_no_verdict(console):
    text = console.page.locator(".results").inner_text().lower()
    return not any(word in text for word in ("within", "outside", "undecided"))


def test_every_hour_is_judged_and_only_limited_outputs_count(console, http, valley):
    page = console.page
    table = schedule(peak=12)
    answer = predict(http, valley, x=readings(table), tolerance=TOLERANCE, limits={"min": {"vm_pu": 0.95}})
    voltages = np.array(answer["verdict"])[..., 1]
    assert np.flatnonzero((voltages != "within").any(axis=1)).tolist() == [12]

    ask_about_voltage(console, valley)
    console.field("Output").select_option(label="va_degree")
    console.field("New readings").set_input_files(as_file(table[::-1]))
    assert console.verdicts() == Counter(voltages.ravel()) and console.verdicts()["outside"]
    console.sees("No limit, so not judged: va_degree")
    expect(console.field("Snapshot")).to_have_value("12")
    console.sees("12:00")
    expect(console.field("Output shown")).to_have_value("1")
    expect(page.locator(".detail .title")).to_have_text("60Proven outside")
    assert holds(console.rows("Predictions")[1][2], answer["lower"][12][5][1], answer["upper"][12][5][1])
    explained = predict(http, valley, x=readings(table), snapshot=12, tolerance=TOLERANCE, explain=True)["explain"]
    expect(page.locator(".ranked button")).to_have_text(explained["node_ids"][5][1])
    assert {row[3] for row in console.rows("Look at these first")} == {"vm_pu"}
    expect(page.locator(".worst")).to_contain_text("Proven outside at 60 (2024-02-01 12:00, vm_pu)")

    saved = console.saved_csv()
    assert len(saved) == 144 and [saved[0][name] for name in ("node", "snapshot", "verdict")] == ["60", "12", "outside"]
    for row in saved:
        sent = [answer[name][int(row["snapshot"])][BUSES.index(row["node"])][1] for name in ("lower", "verdict")]
        assert [pytest.approx(float(row["lower"]), rel=1e-12), row["verdict"]] == sent
    console.unfold("All 144 verdicts")
    assert [row[0] for row in console.rows("All verdicts")] == [row["node"] for row in saved[:25]]
    for _ in range(2):
        console.press("Predicted")
    highest = max(float(row["prediction"]) for row in saved)
    assert float(console.rows("All verdicts")[0][4]) == pytest.approx(highest, rel=1e-3)

    console.press("Next")
    expect(page.locator(".detail .title")).to_have_text("60Proven within")
    assert holds(console.rows("Predictions")[1][2], answer["lower"][13][5][1], answer["upper"][13][5][1])
    console.sees("Proven outside elsewhere")
    assert console.verdicts() == Counter(voltages.ravel())
    console.field("Output shown").select_option("0")
    expect(page.locator(".detail .title")).to_have_text("60No limit")
    expect(page.locator(".toolbar ul.legend")).to_have_text("6 no limit")
    page.set_viewport_size(NARROW)
    assert console.fits()

    shown = page.locator(".verdicts").text_content()
    console.press("Report")
    expect(page.locator(".sheet .verdicts")).to_have_text(shown)
    console.sees("day.csv")
    assert console.rows("Look at these first")[0][1] == "Proven outside" and console.printed_pages() == {1}
    console.press("Back to the model")
    refuses(console, "This question is about day.csv")
    console.press("Report")
    console.sees("How to verify")
    assert "day.csv" not in page.inner_text("main")


def test_the_address_asks_the_same_question_again(console, valley):
    page = console.page
    ask_about_voltage(console, valley)
    console.field("Kind of tolerance").select_option("l2")
    console.enter("Exact tolerance", 2)
    console.field("Moment").fill("7")
    console.unfold("single nodes")
    console.press("Add a node")
    console.field("Node").fill("20")
    console.field("Maximum of the node").fill("-90")
    console.answered()
    console.enter("Find a node", "30")
    counts = console.verdicts()
    shown = page.locator(".summary").text_content()
    page.reload()
    assert console.verdicts() == counts and page.locator(".summary").text_content() == shown
    expect(console.picked()).to_have_text("30")
    expect(console.field("Maximum of the node")).to_be_visible()
    console.press("Report")
    rows = console.rows("Look at these first")
    page.reload()
    assert console.rows("Look at these first") == rows
    console.open(f"models/{valley}?kind=cubic&node_limits=7")
    console.sees("“cubic” of kind does not fit")


def test_a_stress_test_outlasts_a_reload_and_keeps_units_apart(console, stack, valley):
    console.open(f"models/{valley}/attack")
    console.enter("Sizes to try", "0,5")
    console.sees("could be one number or two")
    console.unfold("All attack options")
    console.field("snapshots").fill("-1")
    blocker = submit(stack, graph=roads(), **FOREVER)
    try:
        console.enter("Sizes to try", "0.5, 1")
        console.sees("Waiting for a worker")
        console.page.reload()
        console.sees("Waiting for a worker")
    finally:
        stack.http.post(f"/jobs/{blocker}/cancel")
    expect(console.field("Sizes to try")).to_have_value("0.5, 1")
    for place in ("Stress test", "Report"):
        console.press(place)
        console.sees("vm_pu, in pu")
        result = stack.job(console.page.locator("code", has_text="j-").inner_text())["result"]
        for target in result["per_target"]:
            proven = [float(row[1]) for row in console.rows(f"Stress test of {target['name']}")[1:]]
            assert proven == pytest.approx([row["certified_rmse"] for row in target["curve"]], rel=0.011)
    assert [cell.split()[1] for cell in console.rows("Scores on test data")[0][1:]] == ["degrees", "pu"]
    assert console.printed_pages() == {1}


def test_a_forecast_is_judged_at_every_step(console, stack, http):
    dataset = http.post("/datasets", content=npz(**waves(snapshots=100))).json()["id"]
    model = train(stack, dataset=dataset, window=3, horizon=3, lipschitz_bound=2, epochs=5)["model"]
    tolerance = {"absolute": 0}
    forecast = np.array(predict(http, model, tolerance=tolerance)["predictions"])
    # One node has a limit that an early step breaks, and the last step meets.
    node = int((forecast[:, -1] - forecast.min(axis=1)).argmax())
    limit = (forecast[node, -1] + forecast[node].min()) / 2
    verdicts = predict(http, model, tolerance=tolerance, limits={"min": limit})["verdict"][node]
    assert verdicts[-1] == "within" and "outside" in verdicts

    console.open(f"models/{model}")
    console.enter("Exact tolerance", 0)
    console.unfold("single nodes")
    console.press("Add a node")
    console.field("Node").fill(f"n{node}")
    refuses(console, "has no limit")
    console.field("Minimum of the node").fill(str(limit))
    assert console.verdicts() == {"outside": 1} and console.verdicts(".all-steps") == Counter(verdicts)
    console.sees("No limit, so not judged: 5 nodes")
    expect(console.field("Ahead")).to_have_value(str(forecast[node].argmin()))
    expect(console.page.locator(".detail .title")).to_have_text(f"n{node}Proven outside")
    console.field("Ahead").select_option("2")
    assert console.verdicts() == {"within": 1} and console.verdicts(".all-steps") == Counter(verdicts)
    console.press("Report")
    console.sees("at every step?")
    expect(console.page.locator(".sheet .verdicts")).to_contain_text(f"{verdicts.count('outside')} proven outside")


def test_a_file_that_is_edited_takes_its_verdicts_with_it(console, valley, tmp_path):
    day = save(tmp_path / "day.csv", schedule().to_csv(index=False))
    ask_about_voltage(console, valley)
    console.field("New readings").set_input_files(day)
    assert console.verdicts() == {"within": 144}
    save(day, schedule(peak=3).to_csv(index=False))
    refuses(console, "day.csv has changed")
    console.field("New readings").set_input_files(day)
    assert console.verdicts()["outside"]

    limits = save(tmp_path / "limits.csv", "bus,vm_pu_min\n" + "".join(f"{bus},0.5\n" for bus in BUSES))
    console.field("File of limits").set_input_files(limits)
    assert console.verdicts() == {"within": 144}
    console.field("File of limits").set_input_files(save(limits, limits.read_text().replace("20,0.5", "20,1.5")))
    assert console.verdicts() == {"within": 120, "outside": 24}
    console.unfold("new file")
    console.press("Back to the stored readings")
    assert console.verdicts() == {"within": 5, "outside": 1}
    expect(console.picked()).to_have_text("20")


def test_an_upload_sends_the_file_as_it_was_last_chosen(console, tmp_path):
    def speeds(rows):
        return "a,b\n" + "".join(f"{50 + row}.5,{60 - row}.5\n" for row in range(rows))

    series = save(tmp_path / "speeds.csv", speeds(20))
    console.open("upload")
    console.field("Readings over time").set_input_files(series)
    console.field("Connections").set_input_files(save(tmp_path / "edges.csv", "from,to\na,b\n"))
    console.sees("2 nodes, 20 snapshots, 1 link")
    save(series, speeds(30))
    console.press("Upload")
    console.sees("speeds.csv has changed or moved since you chose it. Choose the file again.")
    console.field("Readings over time").set_input_files(series)
    console.press("Upload")
    console.sees("2 nodes, 30 snapshots ·")


def test_a_late_or_failed_answer_leaves_no_verdict(console, valley):
    page = console.page
    ask_about_voltage(console, valley)
    console.enter("At least", 0.5)
    assert console.verdicts() == {"within": 6}
    expect(page.locator(".ranked li").first).to_be_visible()
    held = []
    page.route("**/predict", lambda route: held.append(route))
    try:
        with page.expect_request("**/predict"):
            console.field("At least").fill("0.6")
        assert shows_no_verdict(console)
        console.field("At least").fill("1.5")
        with page.expect_request("**/predict"):
            held.pop().continue_()
        assert shows_no_verdict(console)
        console.refusal = 503
        held.pop().fulfill(status=503, json={"detail": "The service is busy."})
        refuses(console, "The service is busy.")
    finally:
        page.unroute("**/predict")
    console.press("Try again")
    assert console.verdicts() == {"outside": 6}


def test_a_control_that_cannot_be_applied_is_refused(console, valley):
    ask_about_voltage(console, valley)
    for title in ("new file", "which readings", "single nodes"):
        console.unfold(title)
    for label, text, words in [
        ("At least", "0,95", "“At least” for vm_pu is “0,95”"),
        ("At most", "1e999", "must be a number"),
        ("Exact tolerance", "", "The tolerance is empty"),
        ("Sensors that may be broken", "two", "is “two”"),
        ("Lowest p_mw", "1e9", "Swap them"),
    ]:
        before = console.field(label).input_value()
        console.field(label).fill(text)
        refuses(console, words)
        console.field(label).fill(before)
    console.field("q_mvar can be wrong").uncheck()
    console.field("Kind of tolerance").select_option("l2")
    refuses(console, "A total covers every reading")
    console.field("Kind of tolerance").select_option("absolute")
    expect(console.field("Exact tolerance")).to_have_value("2")
    console.field("Kind of tolerance").select_option("relative")
    console.field("Value that means “no reading”").fill("0")
    console.sees("applies only to a new file")

    console.press("Add a node")
    console.field("Maximum of the node").fill("-90")
    refuses(console, "names no node")
    console.refusal = 422
    console.field("Node").fill("70")
    refuses(console, "which the graph lacks")
    # The node's limit on its angle leaves the general limit on its voltage in place.
    console.field("Node").fill("20")
    console.field("At least").fill("0.5")
    assert console.verdicts() == {"within": 6, "outside": 1}
    expect(console.field("Output shown")).to_have_value("0")


def test_unfamiliar_hours_are_no_all_clear(console, http, valley):
    page = console.page
    table = schedule()
    table.loc[table["time"].str.endswith("07:00"), ["p_mw", "q_mvar"]] *= -1
    answer = predict(http, valley, x=readings(table), tolerance=TOLERANCE, limits={"min": {"vm_pu": 0.95}})
    assert np.flatnonzero(answer["unfamiliar"]).tolist() == [7] and set(np.ravel(answer["verdict"])) == {"within"}

    ask_about_voltage(console, valley)
    console.field("New readings").set_input_files(as_file(table))
    console.answered()
    expect(console.field("Snapshot")).to_have_value("7")
    expect(page.locator(".timeline .odd")).to_have_count(1)
    expect(page.locator(".detail .tag")).to_have_text("Only nominally within")
    expect(page.locator(".toolbar .dashed")).to_be_visible()
    for place in (".results", ".sheet"):
        for text in ("this is not an all-clear", answer["unfamiliar_nodes"][7][0], *answer["warnings"]):
            expect(page.locator(f"{place} .unfamiliar")).to_contain_text(text)
        expect(page.locator(f"{place} .verdicts")).to_contain_text("138 proven within6 only nominally within")
        if place == ".results":
            console.press("Report")


def test_all_stored_snapshots_of_an_imported_model_with_a_trusted_feature(console, http):
    graph = flows(snapshots=40)
    options = lipcore.Options(trusted_features=["q"], lipschitz_bound=50, epochs=1)
    weights = to_bytes(lipcore.fit(graph, options, device="cpu"))
    model = http.post("/models", content=weights, headers={"content-type": "application/octet-stream"}).json()["id"]
    dataset = http.post("/datasets", content=npz(**graph)).json()["id"]
    console.open(f"models/{model}")
    console.field("Data set").select_option(dataset)
    console.press("Predict")
    console.enter("At most", 1)
    answer = predict(http, model, dataset=dataset, tolerance={"relative": {"p": 0.02}}, limits={"max": [1, None]})
    assert console.verdicts() == Counter(np.array(answer["verdict"])[..., 0].ravel())
    console.field("Judge all 40 stored snapshots").uncheck()
    console.unfold("which readings")
    console.enter("Sensors that may be broken", 1)
    assert console.verdicts().total() == 6
    console.sees("taken as exact: q")
    assert [row[0].strip() for row in console.rows("Ranges of the readings")] == ["p"]
