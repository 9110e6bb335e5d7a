"""Broken and dead sensors in the console, from the training form to the stress test."""

from collections import Counter

from playwright.sync_api import expect

from tests.browser import predict
from tests.samples import corridor

pytest_plugins = ["tests.browser"]

DATA = corridor(snapshots=300)


def test_the_map_marks_a_dead_and_a_suspect_sensor(console, http):
    dataset = http.post("/datasets", json=DATA | {"x": DATA["x"].tolist()}).json()["id"]
    console.open(f"data/{dataset}")
    console.field("Sensitivity to bad readings").select_option("none")
    console.field("Broken sensors to survive").fill("1")
    console.unfold("All training options")
    console.field("epochs").fill("2")
    console.field("target_range").fill("0, null")
    console.press("Start training")
    console.press("Open the model")
    console.answered()
    console.sees("up to 1 broken sensor may read anything")
    model = console.page.url.split("/models/")[1]

    x = DATA["x"][-12:].round(1).astype(object)
    x[-1, 5] += 40 if x[-1, 5] < 35 else -40
    x[:, 2] = None
    times = DATA["timestamps"][-12:]
    rows = [["time", *DATA["node_ids"]], *([time, *row] for time, row in zip(times, x[..., 0], strict=True))]
    content = "".join(",".join(str(cell) for cell in row if cell not in (None, "n2")) + "\n" for row in rows)
    console.unfold("Predict from a new file")
    console.field("New readings").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": content.encode()})
    console.enter("At least", 35)
    expect(console.page.locator(".sensors")).to_have_text(["! Look broken: n5.", "? No reading, so filled in: n2."])
    expect(console.page.locator(".legend:has(.badge)")).to_have_count(2)

    console.unfold("Broken sensors")
    console.enter("Sensors that may be broken", 0)
    console.enter("Exact tolerance", 1)
    console.page.get_by_label("Trust filled values").check()
    console.sees("are about the filled value")
    assert "faulty" not in console.page.inner_text("main")
    answer = predict(http, model, x=x.tolist(), timestamps=times, tolerance={"absolute": 1}, limits={"min": 35})
    assert console.verdicts(".all-steps") == Counter(verdict for row in answer["verdict"] for verdict in row)

    console.open(f"models/{model}/attack")
    console.unfold("All attack options")
    console.field("snapshots").fill("280")
    console.press("Run the stress test")
    ((count, proven, reached),) = console.rows("How far a prediction moves")
    assert count == "1" and 0 < float(reached) <= float(proven)
