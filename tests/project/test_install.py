import shutil
import subprocess
import sys

import pytest

from benchmarks.stack import running_stack
from tests.project.installs import install
from tests.samples import ROOT, roads
from tests.servers import train


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_up_works_outside_the_checkout(source, tmp_path, program):
    copy, elsewhere = tmp_path / "copy", tmp_path / "elsewhere"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "lipserve-data", "__pycache__"))
    if source == "git":
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
            subprocess.run([program("git"), *identity, *command], cwd=copy, check=True)
        requirement = f"git+file://{copy}"
    else:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, copy], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    programs = install(requirement, tmp_path / "env")
    shutil.rmtree(copy)
    elsewhere.mkdir()
    for name in ("worker", "service"):
        (elsewhere / f"{name}.py").write_text("raise SystemExit('A file in the working folder was imported.')")
    with running_stack("data", command=[programs / "lipserve", "up"], cwd=elsewhere) as stack:
        model = train(stack, graph=roads(), lipschitz_bound=2, epochs=5)["model"]
        assert stack.http.post("/predict", json={"model": model}).json()["lipschitz_bound"] <= 2
        assert stack.http.get("/docs").is_success
    assert (elsewhere / "data/models" / model).is_dir()
