import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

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


SHELL_PAGES = {
    "docs/how-to/defences.md": "attacked",
    "docs/how-to/equilibrium.md": "fixed-point",
    "docs/how-to/evaluate.md": "previous_version",
    "docs/how-to/training.md": "congestion-hardened",
    "docs/how-to/unfamiliar.md": "Exit code 8",
    "docs/how-to/verifying.md": "Signed by",
    "docs/reference/commands.md": "jams:1*",
}
"""The commands of these pages run after those of the quick start, and must print this text."""

PYTHON_PAGES = ["docs/how-to/pyg.md", "docs/reference/library.md", "docs/tutorials/library.md"]
"""The examples of these pages need no service, and print the statement of a certificate."""

OTHER_PAGES = [
    "README.md",
    "docs/how-to/files.md",
    "docs/how-to/kserve.md",
    "docs/reference/api.md",
    "docs/reference/client.md",
    "docs/reference/storage.md",
    "docs/start/quickstart.md",
    "docs/tutorials/grid.md",
    "docs/tutorials/live.md",
    "docs/tutorials/traffic.md",
]
"""Each has a test of its own. Those of files.md and kserve.md are beside the tests of their routes."""

HAS_OWN_ENVIRONMENT = Path(sys.prefix).resolve() == (ROOT / ".venv").resolve()
"""Otherwise, ./run would install a second environment."""


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def block(page, language):
    return blocks(page, language)[0]


def stand_in_for_the_checkout(folder):
    for name, target in {"examples": ROOT / "examples", ".venv": sys.prefix}.items():
        if not (folder / name).exists():
            (folder / name).symlink_to(target)


def shell(page, stack, folder):
    """The output of each of a page's blocks of commands."""
    stand_in_for_the_checkout(folder)
    url = str(stack.http.base_url)
    script = "echo @@@\n".join(blocks(page, "sh")).replace("http://127.0.0.1:8000", url)
    variables = clean_environment() | {"LIPSERVE_URL": url}
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    output = subprocess.check_output(["bash", "-ec", script], cwd=folder, env=variables, text=True, timeout=300)
    return output.split("@@@\n")


def verdicts(table):
    """The first of each node."""
    found = re.findall(r"^(\w+) .* (within|outside|undecided)\b", table, re.MULTILINE)
    return dict(reversed(found))


@pytest.fixture(scope="module")
def quick_start(tmp_path_factory):
    """The service as a reader has it after the quick start, and the output of that page's commands."""
    folder = tmp_path_factory.mktemp("quick-start")
    launcher = {"command": [ROOT / "run"]} if HAS_OWN_ENVIRONMENT else {}
    with running_stack(folder / "data", cwd=folder, **launcher) as stack:
        yield SimpleNamespace(stack=stack, outputs=shell("docs/start/quickstart.md", stack, folder))


@pytest.mark.skipif(not HAS_OWN_ENVIRONMENT, reason="./run would install a second environment. Use ./run test.")
def test_the_demos_verdicts_survive_a_broken_sensor_and_it_leaves_nothing_behind(tmp_path):
    variables = os.environ | {"TMPDIR": str(tmp_path), "LIPSERVE_REDIS_URL": "unix:///absent", "LIPSERVE_API_KEY": "é"}
    output = subprocess.check_output(block("README.md", "sh").split(), cwd=ROOT, env=variables, text=True, timeout=300)
    any_fault, stuck = output.split("$ lipserve predict")[1:]
    assert verdicts(any_fault) == verdicts(stuck) == {"km1": "within", "km17": "outside"}
    assert re.search(r"^km17 .* suspect", stuck, re.MULTILINE)
    assert not list(tmp_path.glob("lipserve*"))


def test_the_readmes_other_commands_are_those_of_the_quick_start():
    _, commands = blocks("README.md", "sh")
    assert set(commands.splitlines()) <= set("".join(blocks("docs/start/quickstart.md", "sh")).splitlines())


@pytest.mark.parametrize("page", ["README.md", "docs/start/quickstart.md"])
def test_the_answer_that_a_page_shows_is_real(page, quick_start):
    """The digits depend on the machine that trains the model, so they need only be close."""
    shown = block(page, "text")
    answer = quick_start.outputs[1]
    assert verdicts(shown) == verdicts(answer) == {"km1": "within", "km15": "undecided", "km19": "outside"}
    for node in verdicts(shown):
        rows = [re.search(rf"^{node} .*", table, re.MULTILINE)[0] for table in (shown, answer)]
        speeds, real_speeds = ([float(text) for text in re.findall(r"\d+\.\d+", row)] for row in rows)
        assert speeds and speeds == pytest.approx(real_speeds[: len(speeds)], abs=1.5)


@pytest.mark.parametrize("page", SHELL_PAGES)
def test_a_pages_commands_work_after_the_quick_start(page, quick_start, tmp_path):
    assert SHELL_PAGES[page] in shell(page, quick_start.stack, tmp_path)[-1]
    written = re.findall(r"--output (\S+)", "".join(blocks(page, "sh")))
    assert all((tmp_path / name).exists() for name in written)


def test_the_requests_in_the_manual_work(quick_start, program, tmp_path):
    program("curl")
    stack = quick_start.stack
    answers = shell("docs/reference/api.md", stack, tmp_path)[0].rpartition("\n")[2]
    request = stack.http.post("/attack", json=json.loads(block("docs/how-to/attacks.md", "json")) | {"steps": 10})
    assert stack.finished(request.json()["id"])["status"] == "succeeded"
    assert stack.http.post("/datasets", content=block("docs/reference/api.md", "json")).status_code == 201
    assert len(stack.http.post("/predict", content=block("docs/how-to/intervals.md", "json")).json()["verdict"]) == 1
    prediction, end = json.JSONDecoder().raw_decode(answers)
    assert f'"predictions": {json.dumps(prediction["predictions"])}' in (ROOT / "docs/reference/api.md").read_text()
    assert min(prediction["radius"]) > 0
    assert json.loads(answers[end:])["lipschitz_bound"] <= 5


def test_the_live_tutorial_notices_the_drift_and_promotes_a_better_model(quick_start, program, tmp_path):
    program("curl")
    stack = quick_start.stack
    first = stack.http.get("/models/highway").json()["id"]
    _, drift, retrained, _ = (" ".join(text.split()) for text in shell("docs/tutorials/live.md", stack, tmp_path))
    assert json.loads((tmp_path / "answer.json").read_text())["prediction"]["filled"].count(False) == 1
    error, held, widened = re.search(r"last day: MAE \S+ / \S+ / (\S+), .* held (\S+)%.* up to (\S+)", drift).groups()
    assert float(error) > 3 and 85 < float(held) < 95 and float(widened) > 2
    assert first not in retrained.partition("Feed a7-live")[2] and "Feed a7-live" in retrained
    assert stack.http.get("/feeds/a7-live").json()["model_id"] == first


def test_no_page_has_commands_that_no_test_runs():
    pages = {str(page.relative_to(ROOT)) for page in PAGES if re.search("```(sh|python)", page.read_text())}
    assert pages == {*SHELL_PAGES, *PYTHON_PAGES, *OTHER_PAGES}


def test_the_clients_example_runs(stack, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("LIPSERVE_URL", str(stack.http.base_url))
    names = {}
    exec(block("docs/reference/client.md", "python"), names)
    assert "change by at most" in capsys.readouterr().out and names["answer"].verdict.shape == (10, 3)


@pytest.mark.parametrize("page", PYTHON_PAGES)
def test_a_python_example_runs(page, tmp_path, monkeypatch, capsys):
    stand_in_for_the_checkout(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks(page, "python")), {})
    assert "change by at most" in capsys.readouterr().out


def test_the_example_of_storage_reads_a_model(quick_start, tmp_path, monkeypatch, capsys):
    (tmp_path / "model.safetensors").write_bytes(quick_start.stack.http.get("/models/highway/weights").content)
    monkeypatch.chdir(tmp_path)
    exec(block("docs/reference/storage.md", "python"), {})
    assert "input_scale" in capsys.readouterr().out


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


def test_the_site_builds_in_strict_mode(tmp_path):
    """That fails for a link or an anchor that leads nowhere, and for a page outside the navigation."""
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
    assert "DFB projection" in (tmp_path / "search/search_index.json").read_text()


def test_the_readmes_links_lead_somewhere():
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text()):
        titles = re.findall(r"^#+ (.*)", (ROOT / path).read_text(errors="replace"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"\W+", "-", title.lower()) for title in titles], (path, anchor)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_files_and_the_names_in_them_that_a_page_mentions_exist(page):
    mention = r"(?:`([\w.]+)` in )?`((?:lipcore|worker|service|lipclient|tools|benchmarks|tests)/[\w/.]*)`"
    for name, path in re.findall(mention, page.read_text()):
        assert (ROOT / path).exists(), path
        for part in name.split(".") if name else ():
            assert re.search(rf"(class |def |^){part}\b", (ROOT / path).read_text(), re.MULTILINE), (name, path)


def shown_in(guide):
    return re.findall(r"^\| `(\w+)` \| `(\w+)` \|", (ROOT / "docs/tutorials" / guide).read_text(), re.MULTILINE)


def beats_its_baselines(stack, name):
    model = stack.http.get(f"/models/{name}").json()
    return model["metrics"]["test"]["rmse"] < min(one["test"]["rmse"] for one in model["baselines"].values())


def test_the_grid_guide_leads_to_the_statuses_that_it_shows(stack, tmp_path):
    # The guide writes a file beside the examples.
    shutil.copytree(ROOT / "examples/grid", tmp_path / "examples/grid")
    _, ranked, branches, gate = shell("docs/tutorials/grid.md", stack, tmp_path)
    shown = shown_in("grid.md")
    assert shown and re.findall(r"^(\d+) +(\w+) +yes", ranked, re.MULTILINE)[: len(shown)] == shown
    assert verdicts(branches)["5"] == "outside" and "Exit code 7" in gate and beats_its_baselines(stack, "region")
    assert stack.http.post("/contingencies", content=block("docs/reference/grids.md", "json")).status_code == 202


def test_the_traffic_guide_leads_to_the_verdicts_that_it_shows(stack, tmp_path):
    outputs = shell("docs/tutorials/traffic.md", stack, tmp_path)
    answer = verdicts(outputs[1])
    stuck, lost = outputs[2:4]
    assert verdicts(stuck) == verdicts(lost) == answer and " suspect" in stuck and " filled" in lost
    assert beats_its_baselines(stack, "a7")
    shown = shown_in("traffic.md")
    assert shown and [(node, answer[node]) for node, _ in shown] == shown
