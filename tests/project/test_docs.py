import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lipcore
from benchmarks.stack import running_stack
from service.reference import reference_page
from tests.samples import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_readme_example_works_after_run(program, tmp_path):
    if Path(sys.prefix).resolve() != (ROOT / ".venv").resolve():
        pytest.skip("./run would install a second environment. Use ./run test.")
    program("curl")
    with running_stack(tmp_path, command=[ROOT / "run"], cwd=tmp_path) as stack:
        script = block("README.md", "sh").replace("http://127.0.0.1:8000", str(stack.http.base_url))
        output = subprocess.check_output(["sh", "-ec", script], cwd=ROOT, text=True, timeout=120)
        request = stack.http.post("/attack", content=block("docs/attacks.md", "json"))
        assert stack.finished(request.json()["id"])["status"] == "succeeded"
        assert stack.http.post("/datasets", content=block("docs/api.md", "json")).status_code == 201
        script = block("docs/verifying.md", "sh").replace("http://127.0.0.1:8000", str(stack.http.base_url))
        path = {"PATH": f"{ROOT}/.venv/bin:{os.environ['PATH']}"}
        assert b"Signed by" in subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=os.environ | path)
    answers = output.rpartition("\n")[2]
    prediction, end = json.JSONDecoder().raw_decode(answers)
    assert f'"predictions": {json.dumps(prediction["predictions"])}' in PAGES[0].read_text()
    assert min(prediction["radius"]) > 0
    assert json.loads(answers[end:])["lipschitz_bound"] <= 5


@pytest.mark.parametrize("page", ["docs/library.md", "docs/exchange.md"])
def test_a_python_example_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block(page, "python"), {})
    assert "change by at most" in capsys.readouterr().out


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/reference.md").read_text() == reference_page(), "Run `python -m service.reference`."


def test_every_public_name_and_route_is_listed():
    table = (ROOT / "docs/library.md").read_text().partition("## Public names")[2]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)", first_cells)) == sorted(lipcore.__all__)
    paths = json.loads((ROOT / "openapi/openapi.json").read_text())["paths"]
    routes = [f"`{method.upper()} {path}`" for path, methods in paths.items() for method in methods]
    assert [route for route in routes if route not in (ROOT / "docs/api.md").read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        headings = [
            re.sub(r"\W+", "-", title.lower().replace("'", "")) for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings, (path, anchor)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("guides")) as running:
        yield running


@pytest.mark.parametrize("guide", ["traffic.md", "grid.md"])
def test_a_guide_leads_to_the_verdicts_that_it_shows(guide, program, stack):
    program("curl")
    text = (ROOT / "docs" / guide).read_text()
    script = "".join(f"{commands}echo\n" for commands in re.findall("```sh\n(.*?)```", text, re.DOTALL))
    earlier = {job["id"] for job in stack.http.get("/jobs").json()["items"]}
    script = script.replace("http://127.0.0.1:8000", str(stack.http.base_url))
    output = subprocess.check_output(["sh", "-ec", script], cwd=ROOT, text=True, timeout=300)
    jobs = [job for job in stack.http.get("/jobs").json()["items"] if job["id"] not in earlier]
    assert {job["status"] for job in jobs} == {"succeeded"} and '"detail"' not in output
    scores = jobs[-1]["result"]
    assert scores["metrics"]["test"]["rmse"] < min(one["test"]["rmse"] for one in scores["baselines"].values())
    answer = next(json.loads(line) for line in output.splitlines() if '"verdict"' in line)
    verdicts = {node: row[0] for node, row in zip(answer["node_ids"], answer["verdict"], strict=True)}
    shown = re.findall(r"^\| `(\w+)` \| `(\w+)` \|", text, re.MULTILINE)
    assert shown and [(node, verdicts[node]) for node, _ in shown] == shown
