"""No engine runs here: the files are validated, and the commands that they name run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from benchmarks.stack import Stack, clean_environment, free_port, wait_for
from tests.project.installs import install
from tests.samples import ROOT, roads
from tests.servers import running, train
from worker.config.settings import Settings

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def instructions(name):
    return re.findall(f"^{name} (.*)", DOCKERFILE, re.MULTILINE)


@pytest.fixture(scope="module")
def services(program, tmp_path_factory):
    def resolve(*overrides, settings=None):
        """In a copy, so that a .env file in the checkout plays no part."""
        folder = tmp_path_factory.mktemp("compose")
        if settings:
            (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        copies = [shutil.copy(ROOT / name, folder) for name in ("docker-compose.yml", *overrides)]
        files = [word for copy in copies for word in ("-f", copy)]
        command = [program("docker-compose"), *files, "config", "--format", "json"]
        return json.loads(subprocess.check_output(command, env=clean_environment()))["services"]

    return resolve


def test_the_image_is_lint_free_and_not_root():
    subprocess.run([Path(sys.executable).with_name("hadolint"), ROOT / "Dockerfile"], check=True)
    assert instructions("USER") == ["10001"]


def test_only_the_api_is_published_and_only_on_loopback(services):
    for resolved in (services(), services("docker-compose.cpu.yml")):
        ports = [(name, port["host_ip"]) for name, service in resolved.items() for port in service.get("ports", [])]
        assert ports == [("api", "127.0.0.1")]
        assert resolved["api"]["volumes"] == resolved["worker"]["volumes"]


def test_exposing_the_api_takes_keys_and_leaves_redis_inside(services):
    resolved = services("docker-compose.expose.yml")
    ports = [(name, port["host_ip"]) for name, service in resolved.items() for port in service.get("ports", [])]
    assert ports == [("api", "0.0.0.0")]
    assert "no-keys" in json.dumps(services()["api"]) and "no-keys" not in json.dumps(resolved)


def test_the_override_drops_the_gpu(services):
    (device,) = services()["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert (device["driver"], device["capabilities"]) == ("nvidia", ["gpu"])
    assert "deploy" not in services("docker-compose.cpu.yml")["worker"]


def test_the_gpu_file_asks_for_a_gpu(services):
    assert services()["worker"]["environment"]["LIPSERVE_DEVICE"] == "cuda"
    on_cpu = services("docker-compose.cpu.yml", settings={"LIPSERVE_DEVICE": "cuda"})
    assert on_cpu["worker"]["environment"]["LIPSERVE_DEVICE"] == "cpu"


def test_an_env_file_sets_all_but_what_the_containers_fix(services):
    settings = {f"LIPSERVE_{name.upper()}": "9001" for name in Settings.model_fields}
    fixed = {
        "LIPSERVE_REDIS_URL": "redis://redis:6379/0",
        "LIPSERVE_DATA_DIR": "/data",
        "LIPSERVE_HOST": "0.0.0.0",
        "LIPSERVE_PORT": "8000",
    }
    resolved = services(settings=settings)
    assert resolved["api"]["environment"] == resolved["worker"]["environment"] == settings | fixed
    (port,) = resolved["api"]["ports"]
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "9001", 8000)
    exposed = services("docker-compose.expose.yml", settings=settings)
    assert exposed["api"]["environment"] == settings | fixed | {"LIPSERVE_ALLOW_NO_KEYS": "false"}


def test_an_env_file_stays_out_of_git_and_of_the_image():
    assert ".env" in (ROOT / ".gitignore").read_text().splitlines()
    # In .dockerignore the last line that matches decides.
    assert (ROOT / ".dockerignore").read_text().splitlines()[-1] == "**/.env"


def test_the_commands_that_the_files_name_make_a_working_stack(services, program, tmp_path):
    program("redis-server")
    source = tmp_path / "source"
    resolved = services("docker-compose.cpu.yml")
    source.mkdir()
    for name in (name for line in instructions("COPY") for name in line.split()[:-1]):
        assert f"!{name}\n" in (ROOT / ".dockerignore").read_text()
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    programs = install(source, tmp_path / "env")

    # Only addresses and paths are changed from what the files say.
    redis_port = str(free_port())
    port = str(free_port())
    image = dict(pair.split("=") for line in instructions("ENV") for pair in shlex.split(line))
    assert image["LIPSERVE_DATA_DIR"] == resolved["api"]["volumes"][0]["target"]
    assert (image["LIPSERVE_HOST"], int(image["LIPSERVE_PORT"])) == ("0.0.0.0", resolved["api"]["ports"][0]["target"])
    local = {"LIPSERVE_DATA_DIR": str(tmp_path / "data"), "LIPSERVE_HOST": "127.0.0.1", "LIPSERVE_PORT": port}
    local["PATH"] = f"{programs}:{os.environ['PATH']}"

    def place(name):
        own = resolved[name].get("environment", {})
        own = {key: value.replace("redis:6379", f"127.0.0.1:{redis_port}") for key, value in own.items()}
        return {"env": clean_environment() | image | own | local, "cwd": tmp_path}

    program_name, *words = resolved["redis"]["healthcheck"]["test"][1:]
    checks = {
        "redis": [program_name, "-p", redis_port, *words],
        "api": json.loads(instructions("HEALTHCHECK")[0].partition("CMD ")[2]),
        "worker": resolved["worker"]["healthcheck"]["test"][1:],
    }
    extra = {"redis": ["--port", redis_port, "--bind", "127.0.0.1"]}

    def is_healthy(name):
        return subprocess.run(checks[name], capture_output=True, check=False, **place(name)).returncode == 0

    assert json.loads(instructions("CMD")[0]) == services("docker-compose.expose.yml")["api"]["command"]
    with ExitStack() as started, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        for name in checks:
            assert not is_healthy(name)
            process = started.enter_context(running([*resolved[name]["command"], *extra.get(name, [])], **place(name)))
            wait_for(lambda name=name: is_healthy(name))
        model = train(Stack(process, http, tmp_path / "data"), graph=roads(), lipschitz_bound=2, epochs=5)["model"]
        assert http.post("/predict", json={"model": model}).json()["lipschitz_bound"] <= 2
