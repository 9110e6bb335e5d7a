"""Correcting an upload, and naming, finding and deleting things, in headless Chromium."""

from playwright.sync_api import expect

from tests.browser import NARROW
from tests.samples import roads
from tests.servers import train

pytest_plugins = ["tests.browser"]


def test_a_guess_is_corrected_in_the_preview_and_the_next_form_is_clean(console, http):
    page = console.page
    page.set_viewport_size(NARROW)
    console.open("upload")
    console.choose("Readings over time", "a.csv", "time,<b>a</b>,b\n01/03/2024,61.5,-1\n02/03/2024,60,40\n")
    console.choose("Connections", "b.csv", "from,to\n<b>a</b>,b\n")
    expect(page.get_by_role("alert")).to_contain_text("Set “Day before month”")
    console.field("Change: Day before month").select_option("yes")
    console.field("Value that means “no reading”").fill("-1")
    console.field("Change: One-way links").focus()
    console.field("Change: One-way links").select_option("yes")
    console.sees("1 one-way link, from 2024-03-01 00:00")
    expect(console.field("Change: One-way links")).to_be_focused()
    assert console.rows("The first readings")[0] == ["2024-03-01 00:00", "61.5", "missing"] and console.fits()
    console.field("Name of the data set").fill("two-ways")
    console.press("Upload as shown")
    console.sees("What was understood")
    first = http.get("/datasets/two-ways").json()
    assert first["directed"] and first["missing_readings"] == 1

    console.press("correct the upload")
    console.field("Change: One-way links").select_option("no")
    console.press("Upload")
    console.sees("What was understood")
    assert not http.get("/datasets/two-ways").json()["directed"]
    assert http.get(f"/datasets/{first['id']}").status_code == 404

    console.open("upload")
    console.choose("Readings over time", "c.csv", "a,b\n7.5,-1\n8,4\n")
    console.press("Upload")
    console.sees("What was understood")
    second = http.get(f"/datasets/{page.url.rpartition('/')[2]}").json()
    assert (second["name"], second["edges"], second["missing_readings"]) == (None, 0, 0)


def test_versions_of_the_same_weights_are_listed_opened_and_deleted_as_themselves(console, stack, http):
    page = console.page
    dialog = page.get_by_role("dialog")
    graph = roads() | {"feature_names": ["twin speed", "twin occupancy"]}
    dataset = http.post("/datasets", json=graph).json()["id"]
    results = [train(stack, name=f"twin-{name}", dataset=dataset, lipschitz_bound=1, epochs=1) for name in "aab"]
    assert len({result["model"] for result in results}) == 1

    console.open(f"data/{dataset}")
    console.press("Rename")
    console.enter("Name of the data set", "twin-data")
    expect(page.locator("h1")).to_have_text("twin-data")
    console.press("Delete")
    expect(dialog).to_contain_text("The model twin-a:1 uses it")
    expect(dialog.get_by_role("button")).to_have_text(["Keep it"])
    page.keyboard.press("Enter")

    for version in ("twin-a:2", "twin-b:1"):
        console.open("?search=TWIN-")
        assert {row[0] for row in console.rows("Models")} == {"twin-a:1current", "twin-a:2", "twin-b:1current"}
        console.press(version)
        expect(page.locator("h1")).to_have_text(version)
    console.press("Report")
    console.sees("Model report: twin-b:1")

    console.open("?search=twin-")
    for noun, name, effect in (
        ("model", "twin-b:1", "The same weights stay, as twin-a:2, twin-a:1"),
        ("model", "twin-a:2", "The same weights stay, as twin-a:1"),
        ("model", "twin-a:1", "Its weights and its certificate are deleted"),
        ("data set", "twin-data", "No model or feed uses it"),
    ):
        console.press(f"Delete the {noun} {name}")
        expect(dialog).to_contain_text(effect)
        console.press(f"Delete the {noun}")
        expect(page.get_by_role("link", name=name, exact=True)).to_have_count(0)
    assert http.get(f"/datasets/{dataset}").status_code == 404


def test_a_file_that_reads_as_its_new_content_counts_as_changed(console):
    """Firefox reads an edited file anew, where Chromium refuses to."""
    script = """async () => {
      const { requireUnchanged } = await import("./console/file-picker.js");
      const file = new File(["1,2"], "a.csv");
      await requireUnchanged([file]);
      await requireUnchanged([file]);
      const outcomes = [];
      for (const edited of ["1,3", "1,2,3"]) {
        file.stream = () => new Blob([edited]).stream();
        outcomes.push(await requireUnchanged([file]).catch((error) => error.message));
      }
      return outcomes;
    }"""
    console.open()
    assert (
        console.page.evaluate(script) == ["a.csv has changed or moved since you chose it. Choose the file again."] * 2
    )


def test_messages_name_the_forms_fields_and_leave_the_users_text(console):
    cases = {
        ("predict", "Send tolerance.faulty_range, the [low, high]."): "Send “Range of readings”, the range.",
        ("predict", "limits.nodes names 'faulty_range'."): "“Limits for single nodes” names 'faulty_range'.",
        ("train", "window is 0, but the window is short."): "“Steps to look back” is 0, but the window is short.",
        ("datasets", "Of edges, set directed=true."): "Of “Connections”, set “One-way links” to yes.",
        ("datasets", "The number of nodes has no constructor."): "The number of nodes has no constructor.",
    }
    script = """async (cases) => {
      const { inFormWords } = await import("./console/words.js");
      return cases.map(([route, text]) => inFormWords(text, route));
    }"""
    console.open()
    assert console.page.evaluate(script, list(map(list, cases))) == list(cases.values())
