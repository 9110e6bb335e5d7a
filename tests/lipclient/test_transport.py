"""Retries and waits, against a service that fails on cue."""

import json

import httpx
import pytest

import lipclient
from lipclient import Client, transport, waiting

DATASET = "d-" + "0" * 32
JOB = dict.fromkeys(("progress", "error", "result", "started", "finished")) | {"id": "j-1", "kind": "train"}
JOB |= {"status": "running", "attempts": 1, "request": {}, "created": "2026"}
DONE = JOB | {"status": "succeeded", "finished": "2026"}


def problem(status, **headers):
    headers["content-type"] = "application/problem+json"
    return httpx.Response(status, headers=headers, content=json.dumps({"detail": "Because."}))


def events(*steps):
    progress = [{"progress": {"stage": "pgd", "epsilon": 1, "step": step, "steps": 9}} for step in steps]
    texts = (
        f"id: 1-{at}\nevent: progress\ndata: {json.dumps(one)}\n\n" for at, one in zip(steps, progress, strict=True)
    )
    return httpx.Response(200, text=": ping\n\n" + "".join(texts))


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(transport.time, "sleep", taken.append)
    return taken


def scripted(*replies, **options):
    requests = []
    left = iter(replies)

    def handle(request):
        requests.append(request)
        if isinstance(reply := next(left), Exception):
            raise reply
        return reply if isinstance(reply, httpx.Response) else httpx.Response(200, json=reply)

    return Client("http://service.test/prefix", transport=httpx.MockTransport(handle), **options), requests


def test_a_job_whose_answer_was_lost_is_made_once(client, classifier, pauses):
    made = []

    class Lossy(httpx.HTTPTransport):
        def handle_request(self, request):
            response = super().handle_request(request)
            made.append(json.loads(response.read())["id"])
            if len(made) == 1:
                raise httpx.ReadError("reset")
            return response

    job = Client(client.url, transport=Lossy()).start_training(classifier.dataset, epochs=0, lipschitz_bound=1)
    assert made == [job.id] * 2


def test_a_busy_service_is_waited_for_as_it_asks(pauses):
    client, requests = scripted(problem(429, **{"retry-after": "7"}), httpx.Response(502), JOB, key=" secret\n")
    assert client.start_training(DATASET).id == "j-1" and pauses[0] == 7 and pauses[1] < 1
    assert {(one.url.path, one.headers["x-api-key"]) for one in requests} == {("/prefix/train", "secret")}


@pytest.mark.parametrize(
    ("reply", "tries"),
    [(httpx.ReadError("reset"), 1), (problem(503), 1), (problem(429), 4), (httpx.ConnectError("refused"), 4)],
)
def test_a_deletion_is_sent_again_only_if_it_cannot_have_happened(reply, tries, pauses):
    client, requests = scripted(*[reply] * 9)
    with pytest.raises(lipclient.UnavailableError):
        client.delete_model("roads")
    assert len(requests) == tries


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (problem(401), lipclient.AccessError, "Because.*LIPSERVE_API_KEY"),
        (problem(413), lipclient.TooLargeError, "Because"),
        (problem(500), lipclient.LipserveError, "Because"),
        (httpx.ReadTimeout("slow"), lipclient.UnavailableError, "slow"),
        (httpx.Response(301, headers={"location": "https://a.test"}), lipclient.LipserveError, "https://a.test"),
        (httpx.Response(200, text="<html>"), lipclient.LipserveError, "not lipserve's"),
    ],
)
@pytest.mark.parametrize("method", ["model", "predict"])
def test_other_failures_are_told_at_once(method, reply, kind, words):
    with pytest.raises(kind, match=words):
        getattr(scripted(reply)[0], method)("roads")


def test_a_wait_outlasts_a_restart_and_repeats_no_report(pauses):
    away = httpx.ConnectError("refused")
    reports = []
    client, requests = scripted(JOB, events(1, 2), away, away, JOB, events(3), DONE, retries=0)
    assert client.wait("j-1", progress=reports.append).finished
    assert [report.step for report in reports] == [1, 2, 3] and requests[-2].headers["last-event-id"] == "1-2"


def test_a_wait_gives_up_on_a_service_that_stays_away(pauses, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_OUTAGE_SECONDS", -1)
    with pytest.raises(lipclient.UnavailableError, match="j-1 is not lost"):
        scripted(JOB, *[httpx.ConnectError("refused")] * 9)[0].wait("j-1")


def test_the_address_and_the_key_come_from_the_environment(monkeypatch):
    monkeypatch.delenv("LIPSERVE_URL", raising=False)
    monkeypatch.setenv("LIPSERVE_PORT", "8123")
    assert Client().url == "http://127.0.0.1:8123"
    monkeypatch.setenv("LIPSERVE_URL", "me:secret@service.test:9/")
    assert Client().url == "http://service.test:9"
    for options in ({"url": "ftp://a.test"}, {"url": "http://a.test:x"}, {"key": "clé"}):
        with pytest.raises(lipclient.InputError):
            Client(**options)
