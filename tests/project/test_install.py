import shutil
import subprocess
import sys

from benchmarks.stack import running_stack
from tests.project.installs import install
from tests.samples import ROOT, roads
from tests.servers import train


def installed_files(programs):
    (packages,) = programs.parent.glob("lib/python*/site-packages")
    files = [path for path in packages.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    own = [path for path in files if path.name == "entry_points.txt" or ".dist-info" not in str(path)]
    return {path.relative_to(packages): path.read_bytes() for path in own}


def test_a_wheel_and_git_install_the_same_and_up_works_outside_the_checkout(tmp_path, program):
    copy = tmp_path / "copy"
    elsewhere = tmp_path / "elsewhere"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "lipserve-data", "__pycache__"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([program("git"), *identity, *command], cwd=copy, check=True)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, copy], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    programs = install(wheel, tmp_path / "env")
    assert installed_files(install(f"git+file://{copy}", tmp_path / "from-git")) == installed_files(programs) != {}
    shutil.rmtree(copy)
    elsewhere.mkdir()
    for name in ("worker", "service"):
        (elsewhere / f"{name}.py").write_text("raise SystemExit('A file in the working folder was imported.')")
    with running_stack("data", command=[programs / "lipserve", "up"], cwd=elsewhere) as stack:
        model = train(stack, graph=roads(), lipschitz_bound=2, epochs=5)["model"]
        assert stack.http.post("/predict", json={"model": model}).json()["lipschitz_bound"] <= 2
        assert stack.http.get("/docs").is_success
    assert list(programs.parent.glob("lib/*/site-packages/service/commands/example/speeds.csv")), (
        "The demo has no files."
    )
    assert (elsewhere / "data/models" / model).is_dir()
