"""A grid in the console: from a case to a ranked table, the chosen outage, and its CSV."""

from playwright.sync_api import expect

from tests.browser import NARROW, holds, predict
from tests.grids import TWO_PERCENT, case_file, table

pytest_plugins = ["tests.browser"]


def chosen(console):
    view = console.page.get_by_role("region", name="The chosen contingency")
    expect(view).to_have_attribute("aria-busy", "false")
    return view


def test_a_case_alone_offers_its_own_training(console, http):
    console.open(f"data/{http.post('/datasets', files={'grid': case_file()}).json()['id']}")
    console.unfold("Options for the scenarios")
    for name, value in (("scenarios", 50), ("training_outages", 0), ("epochs", 1)):
        console.field(name).fill(str(value))
    console.press("Train on the case")
    console.press("Open the model")
    console.press("Accuracy")
    scored = [row[0] for row in console.rows("Scores on test data")]
    assert scored == ["This model", "The linear path alone", "DC power flow"]
    assert [cell.split()[1] for cell in console.rows("Scores on test data")[0][1:]] == ["pu", "degrees", "MVA"]


def test_the_table_the_drawing_and_the_csv_are_the_servers(console, http, grid, tmp_path):
    (tmp_path / "day.csv").write_bytes(table(0.8, 1))
    console.open(f"models/{grid}")
    console.field("Schedule").set_input_files(tmp_path / "day.csv")
    console.press("Check the outages")
    rows = console.rows("Contingencies")
    assert len(rows) == 18 and rows[0][1:3] == ["2026-03-02 01:00", "Proven violated"]
    console.sees(f"Proven violated with {rows[0][0]} out at 2026-03-02 01:00")
    console.sees("tap control and generator outages are left out")
    chosen(console)
    console.unfold("Line loadings")
    proven = predict(http, grid, outages=[rows[0][0].split()[1]], tolerance=TWO_PERCENT, prove=True)["physical"]
    branch, _, bounds, _, verdict = console.rows("Line loadings")[0]
    assert verdict == "Proven outside"
    assert holds(bounds, *(proven["branches"][side][int(branch) - 1] for side in ("lower", "upper")))
    console.press("Branch 8")
    expect(chosen(console)).to_contain_text("Cut off: 7.")
    console.page.reload()
    expect(chosen(console)).to_contain_text("Cut off: 7.")
    console.sees("day.csv (choose it again)")
    saved = console.saved_csv()
    assert [row["status"] for row in saved] == [row[2].split()[-1].lower() for row in rows]
    console.page.set_viewport_size(NARROW)
    assert console.fits()

    console.field("Prove it for the AC power flow").uncheck()
    expect(console.page.get_by_role("table", name="Contingencies")).to_have_count(0)
    console.press("Check the outages")
    console.sees("an address cannot hold a file")
    console.field("Schedule").set_input_files(tmp_path / "day.csv")
    console.press("Check the outages")
    console.press("a page of its own")
    console.sees("It goes on if you leave this page")
    assert {row[2] for row in console.rows("Contingencies")} == {"Estimated secure", "Estimated violated", "Islanded"}
    expect(chosen(console)).not_to_contain_text("Proven")
