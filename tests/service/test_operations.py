"""One stack with two workers and two API processes, whose log is kept."""

import json

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.stack import running_stack, wait_for
from tests.samples import roads
from tests.servers import FOREVER, submit, under_way


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "log"


@pytest.fixture(scope="module")
def pair(tmp_path_factory, log):
    settings = {"LIPSERVE_WORKERS": "2", "LIPSERVE_API_PROCESSES": "2", "LIPSERVE_LOG_LEVEL": "info"}
    with (
        log.open("wb") as file,
        running_stack(tmp_path_factory.mktemp("pair"), environment=settings, log=file) as stack,
    ):
        wait_for(lambda: stack.http.get("/readyz").json()["workers"] == 2)
        yield stack


def lines(log):
    return [json.loads(line) for line in log.read_text().rpartition("\n")[0].splitlines()]


def metric(stack, name, **labels):
    families = text_string_to_metric_families(stack.http.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(one.value for one in samples if one.name == f"lipserve_{name}" and one.labels.items() >= labels.items())


def test_two_workers_share_the_jobs_and_the_metrics_show_it(pair):
    jobs = [submit(pair, graph=roads(), **FOREVER) for _ in range(3)]
    for job in jobs[:2]:
        under_way(pair, job)
    assert [metric(pair, name) for name in ("live_workers", "jobs_running", "queue_depth", "redis_up")] == [2, 2, 1, 1]
    for job in jobs[::-1]:
        pair.http.post(f"/jobs/{job}/cancel")
    assert (metric(pair, "jobs_total", kind="train", status="cancelled"), metric(pair, "queue_depth")) == (3, 0)


def test_two_api_processes_share_the_port_and_their_metrics(pair, log):
    sent = []

    def both_answered():
        sent.append(httpx.get(pair.http.base_url.join(f"/models/absent-{len(sent)}"), trust_env=False))
        return len({line["pid"] for line in lines(log) if line.get("status") == 404}) == 2

    wait_for(both_answered)
    labels = {"method": "GET", "route": "/models/{model}", "status": "404"}
    wait_for(lambda: metric(pair, "request_duration_seconds_count", **labels) == len(sent))
    assert len({answer.headers["x-request-id"] for answer in sent}) == len(sent)
    assert "absent" not in pair.http.get("/metrics").text


def test_the_log_follows_a_request_into_its_job(pair, log):
    request = {"graph": roads(), "lipschitz_bound": 1, "epochs": 2}
    answer = pair.http.post("/train", json=request, headers={"X-Request-Id": "shift-7"})
    job = pair.finished(answer.json()["id"])["id"]
    found = [
        (line["role"], line["job_id"], line["message"]) for line in lines(log) if line.get("request_id") == "shift-7"
    ]
    assert answer.headers["x-request-id"] == "shift-7"
    assert sorted(found) == [
        ("api", job, "Answered a request."),
        ("job", job, "Attempt 1 starts."),
        ("job", job, "The job succeeded."),
    ]
    assert pair.http.get("/models", headers={"X-Request-Id": 'a "b'}).headers["x-request-id"].isalnum()
