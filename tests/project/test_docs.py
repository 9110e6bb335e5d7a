import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import lipclient
import lipcore
from benchmarks.stack import clean_environment, running_stack
from lipclient import cli
from tests.samples import ROOT
from tools.client_types import client_types
from tools.reference import reference_page

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def shell(page, stack, folder, *, first=0):
    """The output of each of a page's commands, run in a stand-in for the checkout."""
    for name in ("examples", ".venv"):
        if not (folder / name).exists():
            (folder / name).symlink_to(ROOT / name)
    blocks = re.findall("```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[first:]
    url = str(stack.http.base_url)
    script = "echo @@@\n".join(blocks).replace("http://127.0.0.1:8000", url)
    variables = clean_environment() | {"LIPSERVE_URL": url}
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    output = subprocess.check_output(["bash", "-ec", script], cwd=folder, env=variables, text=True, timeout=300)
    return output.split("@@@\n")


def verdicts(table):
    """The first of each node."""
    found = re.findall(r"^(\w+) .* (within|outside|undecided)\b", table, re.MULTILINE)
    return dict(reversed(found))


@pytest.fixture
def _own_environment():
    if Path(sys.prefix).resolve() != (ROOT / ".venv").resolve():
        pytest.skip("./run would install a second environment. Use ./run test.")


@pytest.mark.usefixtures("_own_environment")
def test_the_demo_gives_each_verdict_and_leaves_nothing_behind(tmp_path):
    variables = os.environ | {"TMPDIR": str(tmp_path), "LIPSERVE_REDIS_URL": "unix:///absent", "LIPSERVE_API_KEY": "é"}
    output = subprocess.check_output(block("README.md", "sh").split(), cwd=ROOT, env=variables, text=True, timeout=300)
    assert verdicts(output) == {"km1": "within", "km15": "undecided", "km19": "outside"}
    assert not list(tmp_path.glob("lipserve*"))


@pytest.mark.usefixtures("_own_environment")
def test_the_readme_and_the_pages_that_follow_it_work_after_run(program, tmp_path):
    program("curl")
    with running_stack(tmp_path / "data", command=[ROOT / "run"], cwd=tmp_path) as stack:
        (readme,) = shell("README.md", stack, tmp_path, first=1)
        assert verdicts(readme) == {"km1": "within", "km19": "outside"}
        assert "Signed by" in shell("docs/how-to/verifying.md", stack, tmp_path)[0]
        assert "jams:1*" in shell("docs/reference/commands.md", stack, tmp_path)[0] and (tmp_path / "jams.csv").exists()
        answers = shell("docs/reference/api.md", stack, tmp_path)[0].rpartition("\n")[2]
        request = stack.http.post("/attack", content=block("docs/how-to/attacks.md", "json"))
        assert stack.finished(request.json()["id"])["status"] == "succeeded"
        assert stack.http.post("/datasets", content=block("docs/reference/api.md", "json")).status_code == 201
    prediction, end = json.JSONDecoder().raw_decode(answers)
    assert f'"predictions": {json.dumps(prediction["predictions"])}' in (ROOT / "docs/reference/api.md").read_text()
    assert min(prediction["radius"]) > 0
    assert json.loads(answers[end:])["lipschitz_bound"] <= 5


def test_no_page_has_commands_that_no_test_runs():
    """The examples of files.md and kserve.md run beside the tests of their routes."""
    run = {
        "README",
        "api",
        "client",
        "commands",
        "pyg",
        "files",
        "grid",
        "kserve",
        "library",
        "traffic",
        "verifying",
    }
    assert {page.stem for page in PAGES if re.search("```(sh|python)", page.read_text())} == run


def test_the_clients_example_runs(stack, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("LIPSERVE_URL", str(stack.http.base_url))
    names = {}
    exec(block("docs/reference/client.md", "python"), names)
    assert "change by at most" in capsys.readouterr().out and names["answer"].verdict.shape == (10, 3)


@pytest.mark.parametrize("page", ["docs/reference/library.md", "docs/how-to/pyg.md"])
def test_a_python_example_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block(page, "python"), {})
    assert "change by at most" in capsys.readouterr().out


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/reference/options.md").read_text() == reference_page(), "Run `python -m tools.reference`."
    assert (ROOT / "lipclient/options.py").read_text() == client_types(), "Run `python -m tools.reference`."


def test_every_command_and_name_of_the_client_is_listed():
    names = [*lipclient.__all__, *(name for name in vars(lipclient.Client) if not name.startswith("_"))]
    assert [
        name for name in names if not re.search(rf"`{name}\b", (ROOT / "docs/reference/client.md").read_text())
    ] == []
    commands = typer.main.get_command(cli.app).commands
    assert [
        name for name in commands if not re.search(rf"`{name}\b", (ROOT / "docs/reference/commands.md").read_text())
    ] == []


def test_every_public_name_and_route_is_listed():
    table = (ROOT / "docs/reference/library.md").read_text().partition("## Public names")[2]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)", first_cells)) == sorted(lipcore.__all__)
    paths = json.loads((ROOT / "openapi/openapi.json").read_text())["paths"]
    routes = [f"`{method.upper()} {path}`" for path, methods in paths.items() for method in methods]
    assert [route for route in routes if route not in (ROOT / "docs/reference/api.md").read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        headings = [
            re.sub(r"\W+", "-", title.lower().replace("'", "")) for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings, (path, anchor)


@pytest.mark.parametrize(("guide", "name"), [("traffic.md", "a7"), ("grid.md", "valley")])
def test_a_guide_leads_to_the_verdicts_that_it_shows(guide, name, stack, tmp_path):
    answer = verdicts(shell(f"docs/tutorials/{guide}", stack, tmp_path)[1])
    model = stack.http.get(f"/models/{name}").json()
    assert model["metrics"]["test"]["rmse"] < min(one["test"]["rmse"] for one in model["baselines"].values())
    shown = re.findall(r"^\| `(\w+)` \| `(\w+)` \|", (ROOT / "docs/tutorials" / guide).read_text(), re.MULTILINE)
    assert shown and [(node, answer[node]) for node, _ in shown] == shown
