"""A feed in the console, from its form to a map that updates by itself."""

import pandas as pd
from playwright.sync_api import expect

from tests.samples import corridor
from tests.servers import train

pytest_plugins = ["tests.browser"]

DATA = corridor()
TABLE = pd.DataFrame(DATA["x"][..., 0], pd.Index(DATA["timestamps"], name="time"), DATA["node_ids"])


def test_the_live_page_follows_the_polls_and_hides_old_verdicts(console, stack, http):
    options = {"window": 4, "horizon": 2, "lipschitz_bound": 3, "epochs": 10}
    train(stack, name="watched", graph=DATA | {"x": DATA["x"].tolist()}, **options)
    console.open("live")
    console.field("Name").fill("ring")
    console.field("Model").select_option("watched")
    console.field("Each reading may be off by").fill("1")
    console.enter("At least", 35)
    console.sees("There is no prediction")

    history = TABLE[:20].assign(n2=33.0).drop(columns="n5").to_csv().encode()
    console.field("Readings over time").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": history})
    console.press("Send the polls")
    console.sees("every reading is off by up to ±1")
    console.sees("n2: stuck at one value")
    console.sees("n5: silent for three polls")

    jam = int(TABLE[20:].max(axis=1).to_numpy().argmin()) + 20
    state = http.post("/feeds/ring/readings", content=TABLE[20 : jam + 1].to_csv()).json()
    assert set(state["worst_verdicts"]["node"].values()) == {"outside"}
    expect(console.page.locator(".verdicts li")).to_have_text(["8 Proven outside"])
    assert len(console.rows("Worst first")) == 8 and len(console.rows("Scores")) == 2
    worst = console.rows("Worst first")[0][0]
    expect(console.page.locator(".worst")).to_contain_text(f"Proven outside at {worst}")

    http.post("/models?name=unwatched", content=http.get("/models/watched/weights").content).raise_for_status()
    assert [http.delete(f"/models/{name}").status_code for name in ("unwatched", "watched:1")] == [204, 409]
    console.open("models/watched")
    console.press("Delete")
    expect(console.page.get_by_role("dialog")).to_contain_text("The feed ring runs watched")
    console.press("ring")
    console.sees("Proven outside")
    console.refusal = 404
    http.delete("/feeds/ring")
    console.sees("The verdicts are hidden")
    assert "Proven" not in console.page.inner_text("main")
