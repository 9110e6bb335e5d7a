"""The console's pages in headless Chromium, from an upload to a report."""

import math
import re
from collections import Counter
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np
import pytest
from playwright.sync_api import expect

import lipcore
from benchmarks.stack import wait_for
from lipcore.models.storage import to_bytes
from tests.browser import NARROW, holds, number, predict
from tests.samples import ROOT, communities, flows, molecules, npz, roads
from tests.servers import command, train

pytest_plugins = ["tests.browser"]

TRAFFIC = ROOT / "examples/traffic"


def test_los_angeles_from_its_files_to_a_report(console, http, real_data, tmp_path):
    page = console.page
    folder = real_data / "traffic-la"
    console.open()
    console.press("Upload your files")
    console.field("Readings over time").set_input_files(folder / "los_speed.csv")
    console.field("Connections").set_input_files(folder / "los_adj.csv")
    console.field("Table of sensors").set_input_files(folder / "graph_sensor_locations.csv")
    console.press("Upload")
    for text in ("207 nodes, 2,016 snapshots", "have no neighbour", "Drawn by coordinates"):
        console.sees(text)
    assert console.rows("Columns") == [["Reading 1", "1", "70", "0"]]

    console.field("Name").fill("console-la")
    console.field("Sensitivity to bad readings").select_option("fixed")
    console.unfold("All training options")
    console.field("epochs").fill("3")
    console.press("Start training")
    assert set(console.traces("Loss by round")) == {"Training data", "Held-out data"}
    console.press("Open the model")

    console.enter("At least", 60)
    asked = {"limits": {"min": 60}, "explain": True}
    seen = []
    for size in (2, 3):
        answer = predict(http, "console-la", tolerance={"absolute": size}, **asked)
        seen.append(console.verdicts())
        assert seen[-1] == Counter(row[2] for row in answer["verdict"]) and len(seen[-1]) == 3
        console.sees(f"off by up to ±{size}, is the prediction for Step 3 at least 60?")
        if size == 2:
            console.field("Tolerance").press("ArrowRight")
    assert seen[1]["undecided"] > seen[0]["undecided"]

    console.enter("Find a node", answer["node_ids"][40])
    expect(console.picked()).to_have_text(answer["node_ids"][40])
    expect(page.locator(".ranked button")).to_have_text(answer["explain"]["node_ids"][40][2])
    for step, (_, _, proven, statistical) in enumerate(console.rows("Predictions")):
        for text, band in ((proven, answer), (statistical, answer["statistical"])):
            assert holds(text, band["lower"][40][step], band["upper"][40][step])
    drawn = console.traces("The prediction with its ranges")
    assert drawn["Proven"] == answer["upper"][40] + answer["lower"][40][::-1]
    speeds = np.loadtxt(folder / "los_speed.csv", delimiter=",", skiprows=1)
    assert drawn["Measured"][-12:] == speeds[-12:, 40].tolist()

    console.press("Stress test")
    console.field("Sizes to try").fill("1, 2")
    console.unfold("All attack options")
    console.field("snapshots").fill("-10, -20")
    console.field("steps").fill("3")
    console.press("Run the stress test")
    drawn = console.traces("Proven and attacked")
    shown = console.rows("Stress test")[1:]
    curve = next(job for job in http.get("/jobs").json()["items"] if job["kind"] == "attack")["result"]["curve"]
    assert drawn["Proven: at most"] == [row["certified_rmse"] for row in curve]
    assert drawn["Attack reached"] == [row["attacked_rmse"] for row in curve]
    assert all(
        0 <= number(row[1]) - Decimal(rmse) < 0.1 for row, rmse in zip(shown, drawn["Proven: at most"], strict=True)
    )

    console.press("Certificate")
    certificate = http.get("/certificate/console-la").json()
    bound = Context(prec=3, rounding=ROUND_CEILING).create_decimal(certificate["lipschitz_bound"]).normalize()
    console.sees(f"the forecasts move by at most {bound} in total")
    for name in ("certificate.json", "model.safetensors", "keys.json"):
        with page.expect_download() as download:
            console.press(name)
        download.value.save_as(tmp_path / download.value.suggested_filename)
    _, *words = page.locator("pre").inner_text().split()
    assert "Signed by" in command(*(tmp_path / word if "." in word else word for word in words)).stdout

    console.press("Report")
    assert "Proven: at most" in console.traces("Proven and attacked")
    console.sees("with 3 steps of pgd, 1 run for each size, seed 0")
    for text in (*(certificate[f"{part}_sha256"] for part in ("weights", "options", "graph")), "lipserve verify"):
        console.sees(text)
    assert console.rows("Scores on test data")[1][:2] == ["Repeat the last value", "5.53"]
    assert console.printed_pages() == {1}


def test_several_files_and_markers_are_uploaded_together(console, tmp_path):
    days = [tmp_path / "day10.csv", tmp_path / "day9.csv"]
    days[0].write_text("time;a;b\n2024-03-10;61,5;-99,9\n")
    days[1].write_text("time;a;b\n2024-03-09;255;40,5\n")
    console.open()
    console.press("Upload your files")
    console.field("Readings over time").set_input_files(days)
    console.sees("2 files, from day9.csv to day10.csv")
    console.field("Value that means “no reading”").fill("-99,9")
    console.press("Add another value")
    console.field("Value 2 that means “no reading”").fill("255")
    console.press("Upload")
    console.sees("2 nodes, 2 snapshots ·")
    assert console.rows("Columns") == [["Reading 1", "40.5", "61.5", "2"]]


def test_a_refusal_is_shown_and_a_running_job_can_be_cancelled(console, stack, dataset):
    console.refusal = 422
    console.open(f"data/{dataset}")
    console.field("Sensitivity to bad readings").select_option("fixed")
    console.unfold("All training options")
    console.field("Largest factor").fill("0,5")
    console.press("Start training")
    console.sees("“Largest factor” is “0,5”, but must be a number")
    console.field("Largest factor").fill("-1")
    console.press("Start training")
    console.sees("“Largest factor” is -1")
    console.field("Largest factor").fill("0.5")
    console.field("hidden").fill("8, many")
    console.press("Start training")
    refusal = stack.http.post("/train", json={"dataset": dataset, "hidden": [8, "many"]}).json()["detail"]
    expect(console.page.get_by_role("alert")).to_have_text(refusal)
    for option, text in {"hidden": "8, 8", "epochs": "1000000", "patience": "1e6"}.items():
        console.field(option).fill(text)
    console.press("Start training")
    console.sees("Running")
    job = console.page.url.rpartition("/")[2]
    try:
        first = len(console.traces("Loss by round")["Training data"])
        wait_for(lambda: len(console.traces("Estimated bound")["Bound"]) > first)
        console.press("Cancel")
        console.sees("Cancelled")
        assert stack.job(job)["status"] == "cancelled" and stack.job(job)["request"]["options"]["hidden"] == [8, 8]
    finally:
        stack.http.post(f"/jobs/{job}/cancel")
    console.press("Back to the data")
    for label, text in {"Largest factor": "0.5", "hidden": "8, 8", "patience": "1e6"}.items():
        expect(console.field(label)).to_have_value(text)
        expect(console.field(label)).to_be_visible()
    console.press("Reset the form")
    expect(console.field("hidden")).to_have_value("")
    console.open(f"jobs/{job}")
    console.press("Delete")
    console.press("Delete the job")
    console.sees("Predictions that you can check")
    assert stack.http.get(f"/jobs/{job}").status_code == 404


def test_a_forecast_from_a_new_file_with_a_missing_reading_by_keyboard(console, stack, http):
    page = console.page
    files = {"series": "speeds.csv", "edges": "distances.csv", "nodes": "sensors.csv"}
    files = {name: (TRAFFIC / file).read_bytes() for name, file in files.items()}
    dataset = http.post("/datasets", files=files, data={"missing_value": "0"}).json()["id"]
    model = train(stack, dataset=dataset, lipschitz_bound=2, epochs=5)["model"]
    console.open(f"models/{model}")
    console.answered()

    def tab_to(target, key="Tab"):
        assert any(
            page.keyboard.press(key) or target.evaluate("it => it === document.activeElement") for _ in range(30)
        )

    tab_to(console.field("At least"))
    page.keyboard.type("35\n")
    tab_to(page.get_by_role("application"))
    for key, presses, sensor in (("ArrowLeft", 9, "km1"), ("ArrowRight", 2, "km5"), ("PageDown", 1, "km7")):
        for _ in range(presses):
            page.keyboard.press(key)
        expect(console.picked()).to_have_text(sensor)
    tab_to(page.locator("summary", has_text="new file"), "Shift+Tab")
    page.keyboard.press("Enter")

    # The sensors are in the opposite order, and one has no latest reading.
    cells = [line.split(",") for line in (TRAFFIC / "last-hour.csv").read_text().splitlines()]
    cells[-1][4] = ""
    content = "".join(",".join([row[0], *row[:0:-1]]) + "\n" for row in cells).encode()
    console.field("New readings").set_input_files({"name": "now.csv", "mimeType": "text/csv", "buffer": content})
    console.enter("Exact tolerance", 2)
    console.sees("A missing reading is taken to be anywhere from")
    span = http.get(f"/datasets/{dataset}").json()["feature_ranges"][0]
    x = [[[float(cell) if cell else None] for cell in row[1:]] for row in cells[1:]]
    asked = {"tolerance": {"absolute": 2, "faulty_range": [span["min"], span["max"]]}, "limits": {"min": 35}}
    asked["explain"] = True
    answer = predict(http, model, x=x, timestamps=[row[0] for row in cells[1:]], **asked)
    assert console.verdicts() == Counter(row[2] for row in answer["verdict"])
    assert holds(console.rows("Predictions")[2][2], answer["lower"][3][2], answer["upper"][3][2])
    expect(page.locator(".ranked button").first).to_have_text(answer["explain"]["node_ids"][3][2][0])
    console.unfold("Broken sensors")
    console.enter("Sensors that may be broken", 2)
    asked["tolerance"]["faulty"] = 2
    broken = predict(http, model, x=x, timestamps=[row[0] for row in cells[1:]], **asked)
    assert console.verdicts() == Counter(row[2] for row in broken["verdict"])
    assert [row[2] for row in broken["verdict"]] != [row[2] for row in answer["verdict"]]
    assert holds(console.rows("Predictions")[2][2], broken["lower"][3][2], broken["upper"][3][2])

    console.refusal = 422
    console.enter("At most", 30)
    expect(page.get_by_role("alert")).to_contain_text("“At least” is 35 and “At most” is 30")
    assert not console.verdicts() and console.picked().is_hidden()


def test_hostile_names_stay_text_on_a_narrow_screen(console, stack, http):
    page = console.page
    names = ["<b>p</b><img src=nowhere>", '<a href="nowhere">&amp;</a>']
    ids = [f"<img src=nowhere>{'w' * 60}{node}" for node in range(5)] + ['=1+"é",2']
    document = flows(snapshots=80) | {"node_ids": ids, "feature_names": names, "target_names": names[::-1]}
    page.set_viewport_size(NARROW)
    console.open("upload")
    console.unfold("whole graph")
    console.field("JSON or npz file").set_input_files({"name": "g.npz", "mimeType": "", "buffer": npz(**document)})
    assert console.fits()
    console.press("Upload the graph")
    assert [row[0] for row in console.rows("Columns")][:2] == names and console.fits()
    dataset = page.url.rpartition("/")[2]
    model = train(stack, dataset=dataset, lipschitz_bound=50, epochs=1, input_scale="standard")["model"]
    console.open(f"models/{model}")
    console.enter("At most", 1)
    console.unfold("which readings")
    console.field(f"{names[1]} can be wrong").uncheck()
    answer = predict(http, model, tolerance={"relative": {names[0]: 0.02}}, limits={"max": [1, None]})
    assert console.verdicts() == Counter(row[0] for row in answer["verdict"])
    console.enter("Find a node", ids[2])
    assert holds(console.rows("Predictions")[1][2], answer["lower"][2][1], answer["upper"][2][1])
    expect(page.locator(".ytitle")).to_have_text(re.compile('^<a href="nowhere">&amp;'))
    chart = page.get_by_role("img", name="The prediction")
    chart.evaluate("chart => Plotly.Fx.hover(chart, [{ curveNumber: chart.data.length - 2, pointNumber: 0 }])")
    expect(page.locator(".hovertext")).to_contain_text("<img src=nowhere>")
    assert console.fits()
    console.field("Output").select_option("1")
    console.sees("Enter a limit to get verdicts")
    console.field("Output").select_option("0")
    assert {row["node"] for row in console.saved_csv()} == {*ids[:5], f"'{ids[5]}"}
    for name, text in {"Certificate": names[0][:20], "Accuracy": names[0][:10], "Report": "How to verify"}.items():
        console.press(name)
        console.sees(text)
        assert console.fits(), name
    page.locator(".sheet").evaluate("sheet => sheet.style.fontSize = '14pt'")
    assert console.printed_pages() == {1}

    labels = [f"<b>{label}</b>" for label in roads()["y"]]
    model = train(stack, graph=roads() | {"y": labels}, lipschitz_bound=1, epochs=2)["model"]
    console.open(f"models/{model}")
    console.field("Colour by").select_option("prediction")
    expect(page.locator(".toolbar .legend")).to_contain_text(re.compile(r"^Predicted class:.*<b>jam</b> \(\d+ node"))
    for path, text in {"": "Data sets", "compare": "Side by side"}.items():
        console.open(path)
        console.sees(text)
        assert console.fits(), path


def test_the_sweep_and_a_comparison(console, stack, http, dataset):
    results = [
        train(stack, name="console-pair", dataset=dataset, weights="signed", epochs=20, lipschitz_bound=bound)
        for bound in ("auto", 0.01)
    ]
    console.open(f"models/{results[0]['model']}/accuracy")
    limited = sorted(results[0]["sweep"][1:], key=lambda row: row["lipschitz_bound"])
    assert console.traces("Accuracy against bound")["With a limit"] == [row["validation_score"] for row in limited]
    curves = []
    for result in results:
        job = http.post("/attack", json={"model": result["model"], "epsilons": [9, 90], "method": "pgd", "steps": 2})
        curves.append([row["certified_accuracy"] for row in stack.finished(job.json()["id"])["result"]["curve"]])
    console.open(f"compare/{results[0]['model']}/{results[1]['model']}")
    drawn = console.traces("both models")
    assert [drawn[f"console-pair:{version} · Proven: at least"] for version in (1, 2)] == curves
    for row, share in zip(console.rows("Stress test")[1:], curves[0], strict=True):
        assert 0 <= 100 * Decimal(share) - number(row[1][:-1]) <= 0.1
    for text, result in zip(console.rows("Comparison")[2][1:], results, strict=True):
        assert 1 <= number(text[2:]) / Decimal(result["lipschitz_bound"]) < 1.01
    assert "do not compare" not in console.page.inner_text("main")
    other = train(stack, dataset=dataset, epochs=1, lipschitz_bound=1, input_scale="standard")["model"]
    console.open(f"compare/{results[0]['model']}/{other}")
    console.sees("different units")
    console.open("models/console-pair:2")
    console.press("Make current")
    console.sees("now get version")
    assert http.get("/models/console-pair").json()["version"] == 2


def many_molecules():
    graph = molecules(900)
    places = np.column_stack(np.divmod(range(len(graph["x"])), 80))
    return graph | {"y": [[count % 3] for count in range(900)], "pos": places.tolist()}


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (molecules(20), {"lipschitz_bound": 5}),
        (many_molecules(), {"lipschitz_bound": 5, "batch_size": 500, "hidden": [4]}),
        (roads(), {"architecture": "equilibrium", "lipschitz_bound": 5}),
        (roads(), {"defence": "smoothing"}),
    ],
    ids=["graph classes", "more graphs than are drawn", "equilibrium", "no certificate"],
)
def test_other_kinds_of_model(console, stack, http, graph, options):
    result = train(stack, graph=graph, epochs=1, **options)
    model = result["model"]
    row = 7
    console.open(f"models/{model}")
    console.answered()
    console.enter(*(("Find a graph", row) if "graph_index" in graph else ("Find a node", graph["node_ids"][row])))
    if result["lipschitz_bound"] is None:
        console.sees("Statistical, not proven")
        assert "Proven" not in console.page.inner_text("main")
    else:
        answer = predict(http, model, tolerance={"relative": 0.02})
        expect(console.page.locator(".ranked li").first).to_be_visible()
        if result["classes"]:
            assert console.verdicts() == Counter(answer["verdict"])
            radius = number(console.page.locator(".detail dd").last.inner_text())
            assert 0.99 * answer["radius"][row] <= radius <= Decimal(answer["radius"][row])
        else:
            console.sees("are drawn and counted")
            assert holds(console.rows("Predictions")[0][2], answer["lower"][row][0], answer["upper"][row][0])
    console.press("Report")
    console.sees("Nothing is proven" if result["lipschitz_bound"] is None else "How to verify")


def test_a_model_that_was_imported_without_data_on_a_large_graph(console, http):
    weights = to_bytes(lipcore.fit(communities(features=5), lipcore.Options(lipschitz_bound=2, epochs=5), device="cpu"))
    model = http.post("/models", content=weights, headers={"content-type": "application/octet-stream"}).json()["id"]
    random = np.random.default_rng(0)
    nodes = 60_000
    large = {"x": random.normal(size=(nodes, 5)), "pos": random.random((nodes, 2))}
    dataset = http.post("/datasets", content=npz(**large, edge_index=[range(99), range(1, 100)])).json()["id"]
    console.open(f"models/{model}")
    console.field("Data set").select_option(dataset)
    console.press("Predict")
    console.sees("Only 50,000 of 60,000 nodes are drawn")
    assert console.verdicts().total() == 50_000
    drawing = http.get(f"/datasets/{dataset}/drawing").json()
    canvas = console.page.get_by_role("application")
    canvas.click()
    clicked = drawing["nodes"].index(int(console.picked().inner_text().split()[1]))
    assert math.dist(drawing["pos"][clicked], (0.5, 0.5)) < 0.02
    scores = predict(http, model, dataset=dataset, nodes=[drawing["nodes"][clicked]])["scores"][0]
    assert [float(number(row[1])) for row in console.rows("Scores")] == pytest.approx(sorted(scores)[::-1], rel=0.01)
    console.sees("Only the 50,000 nodes on the map are judged")
    console.field("Data set").dispatch_event("change")
    expect(console.page.locator(".results")).to_have_count(0)
    console.press("Accuracy")
    console.sees("the imported file's own claims")


def test_numbers_are_rounded_to_the_safe_side(console):
    random = np.random.default_rng(0)
    short = [float(f"{digits}e{power}") for digits in (1, 1.1, 2.5, 9.99, 9.995) for power in range(-9, 12)]
    values = [*short, *np.nextafter(short, 0), *np.nextafter(short, 1e99), *np.exp(random.normal(0, 20, 300))]
    values = [sign * float(value) for value in (*values, 0, 5e-324, 1.7e308) for sign in (1, -1)]
    console.open()
    script = """async (values) => {
      const { formatUp, formatDown, percent } = await import("./console/format.js");
      return values.map((value) => [formatUp(value), formatDown(value), percent(value, -1).slice(0, -1)]);
    }"""
    above, below = (Context(prec=3, rounding=way).create_decimal for way in (ROUND_CEILING, ROUND_FLOOR))
    for value, texts in zip(values, console.page.evaluate(script, values), strict=True):
        assert list(map(number, texts)) == [above(value), below(value), 100 * below(value)], value
