"""A pytest plugin that drives the console in headless Chromium.

A test fails on any error in the browser, and on a request to another origin.

PYTEST_DONT_REWRITE: the tests also import it.
"""

import csv
import re
from collections import Counter
from decimal import Decimal

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FLAGS += ["--no-first-run", "--disable-gpu"]
PATIENCE = 120_000
WIDE = {"width": 1280, "height": 900}
NARROW = {"width": 360, "height": 740}

WATCH_FOR_MARKUP = """new MutationObserver(() => {
  if (document.querySelector("main :is(img, b, svg a, [href^='nowhere'], [style*='bold'])")) console.error("Markup");
}).observe(document, { subtree: true, childList: true })"""


@pytest.fixture(scope="module")
def browser(program):
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)


class Console:
    def __init__(self, page):
        self.page = page
        self.root = None
        self.faults = []
        self.refusal = None
        """`refusal` is a status that the test is about to provoke, which the browser logs as an error."""
        self.expects_outage = False
        page.set_default_timeout(PATIENCE)
        page.add_init_script(WATCH_FOR_MARKUP)
        page.on("console", self._logged)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("request", lambda request: request.url.startswith(self.root) or self.faults.append(request.url))

    def _logged(self, message):
        expected = "Failed to load resource" if self.expects_outage else f"responded with a status of {self.refusal}"
        if message.type in ("error", "warning") and expected not in message.text:
            self.faults.append(message.text)

    def open(self, path=""):
        self.page.goto(f"{self.root}#/{path}")

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name):
        own = [self.page.get_by_role(role, name=name, exact=True) for role in ("button", "link")]
        self.page.locator("main, dialog").locator(own[0].or_(own[1])).first.click()

    def choose(self, label, name, text):
        self.field(label).set_input_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})

    def saved_csv(self):
        with self.page.expect_download() as download:
            self.press("Download as CSV")
        return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))

    def unfold(self, title):
        self.page.locator("summary", has_text=title).click()

    def enter(self, label, text):
        self.field(label).fill(str(text))
        self.field(label).press("Enter")

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text, use_inner_text=True)

    def rows(self, label):
        table = self.page.get_by_role("table", name=label, exact=True).first
        expect(table).to_be_visible()
        return table.evaluate("table => [...table.tBodies[0].rows].map(row => [...row.cells].map(c => c.textContent))")

    def answered(self):
        expect(self.page.locator(".results")).to_have_attribute("aria-busy", "false")

    def verdicts(self, place=".verdicts"):
        self.answered()
        counts = (text.split() for text in self.page.locator(f"{place} li").all_inner_texts())
        totals = Counter()
        for total, *_, verdict in counts:
            totals[verdict] += int(total.replace(",", ""))
        return +totals

    def picked(self):
        return self.page.locator(".detail h2")

    def traces(self, label):
        """What a chart has drawn, by the name of each curve."""
        chart = self.page.get_by_role("img", name=label)
        expect(chart.locator(".trace").first).to_be_attached()
        return {trace["name"]: trace["y"] for trace in chart.evaluate("chart => chart.data")}

    def fits(self):
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def printed_pages(self):
        return {len(re.findall(rb"/Type /Page\b", self.page.pdf(format=paper))) for paper in ("A4", "Letter")}


@pytest.fixture(scope="module")
def tab(browser):
    """Shared, so that the plotting library is loaded once."""
    return Console(browser.new_page())


@pytest.fixture
def console(tab, stack):
    tab.root = str(stack.http.base_url).rstrip("/") + "/"
    tab.faults = []
    tab.refusal = None
    tab.expects_outage = False
    tab.page.set_viewport_size(WIDE)
    yield tab
    tab.open("nowhere")
    tab.sees("There is no page at this address")
    assert not tab.faults, tab.faults


def number(text):
    return Decimal(text.replace("−", "-"))


def holds(text, lower, upper):
    """Whether `text` is a range around these exact numbers, and not much wider."""
    least, most = map(number, text.split(" to "))
    return least <= Decimal(lower) and Decimal(upper) <= most and most - least < 1.5 * (upper - lower)


def predict(http, model, **fields):
    return http.post("/predict", json={"model": model, **fields}).raise_for_status().json()
