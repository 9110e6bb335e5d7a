"""`lipserve up` with a Redis behind a password, on a host whose driver lists a GPU that PyTorch cannot use."""

import json
import os
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.stack import clean_environment, free_port, running_stack, wait_for
from tests.guarded_redis import SECRET, guarded_redis
from tests.samples import roads
from tests.servers import train


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("deployment")


@pytest.fixture(scope="module")
def environment(folder, program):
    (folder / "nvidia-smi").write_text("#!/bin/sh\necho 550.54.15\n")
    (folder / "nvidia-smi").chmod(0o755)
    with guarded_redis(folder, program("openssl")) as values:
        address = "rediss://{tls}?ssl_ca_certs={certificate}&" if values["tls"] else "redis://{tcp}?"
        yield {
            "LIPSERVE_REDIS_URL": (address + "db=3&username=alice&password={alice}").format(**values),
            "LIPSERVE_LOG_LEVEL": "debug",
            "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
            "CUDA_VISIBLE_DEVICES": "",
        }


@pytest.fixture(scope="module")
def deployed(folder, environment):
    with (
        (folder / "log").open("wb") as log,
        running_stack(folder / "data", environment=environment, log=log, out=log) as stack,
    ):
        yield stack


def test_a_job_is_delivered_and_no_password_is_logged(deployed, folder):
    assert train(deployed, graph=roads(), lipschitz_bound=1, epochs=2)["device"] == "cpu"
    log = (folder / "log").read_text()
    assert "The job succeeded." in log and SECRET not in log


def test_every_report_says_why_the_worker_is_on_the_cpu(deployed, folder):
    readiness = deployed.http.get("/readyz").json()
    (device,) = readiness["devices"]
    problem = device["gpu_problem"]
    assert (readiness["status"], readiness["workers"], device["device"], device["gpu"]) == ("ok", 1, "cpu", None)
    assert "CPU build" in problem or "CUDA" in problem
    assert "@" not in device["worker"]

    families = text_string_to_metric_families(deployed.http.get("/metrics").text)
    samples = {sample.name: sample for family in families for sample in family.samples}
    assert samples["lipserve_workers_with_unusable_gpu"].value == 1
    assert samples["lipserve_worker_info"].labels.items() >= {"device": "cpu", "gpu_problem": problem}.items()

    printed = f"A worker computes on cpu, because the GPU cannot be used: {problem}\n"
    wait_for(lambda: printed in (folder / "log").read_text(), seconds=30)
    (line,) = [json.loads(line) for line in (folder / "log").read_text().splitlines() if '"gpu_problem"' in line]
    assert (line["level"], line["role"], line["gpu_problem"]) == ("warning", "worker", problem)


def test_up_fails_if_one_of_its_devices_is_an_unusable_gpu(environment, tmp_path):
    flags = ["--device", "cpu,cuda", "--port", str(free_port()), "--data-dir", tmp_path]
    command = [sys.executable, "-m", "lipclient", "up", *flags]
    done = subprocess.run(command, env=clean_environment() | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "is ready" not in done.stdout
    assert "lipserve: The device is cuda, but " in done.stderr and "Traceback" not in done.stderr
