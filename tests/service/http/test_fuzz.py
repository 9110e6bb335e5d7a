"""schemathesis, on every operation of the OpenAPI document. LIPSERVE_TEST_EXAMPLES sets how many requests each gets."""

import json
import os
from contextlib import ExitStack
from dataclasses import dataclass

import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from benchmarks.processes import map_living
from benchmarks.stack import Stack, running_stack
from tests.samples import ROOT, waves
from tests.servers import submit

DOCUMENT = json.loads((ROOT / "openapi/openapi.json").read_text())
EXAMPLES = int(os.environ.get("LIPSERVE_TEST_EXAMPLES", 10))
HUNG_SECONDS = 60

OPERATIONS = [(method.upper(), path) for path, methods in DOCUMENT["paths"].items() for method in methods]
# A feed's event stream never ends.
OPERATIONS.remove(("GET", "/feeds/{name}/events"))
# Deletions come last, and a data set goes after what needs it.
OPERATIONS.sort(key=lambda one: (one[0] == "DELETE", one[0] == "DELETE" and one[1].startswith("/datasets")))


def examples(path):
    content = DOCUMENT["paths"][path].get("post", {}).get("requestBody", {}).get("content", {})
    return [example["value"] for example in content.get("application/json", {}).get("examples", {}).values()]


@dataclass(frozen=True)
class Target:
    stack: Stack
    schema: schemathesis.BaseSchema
    real: dict[str, list]
    """Values that exist, by the name of the field."""


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """A stack of its own, since requests delete things. Its worker is then paused: a made-up job could be huge."""
    with running_stack(tmp_path_factory.mktemp("fuzz")) as stack, ExitStack() as paused:
        series = waves(snapshots=60, minutes=30)
        forecast = {"graph": series | {"x": series["x"].tolist()}, "window": 2, "horizon": 2, "lipschitz_bound": 2}
        jobs = [submit(stack, **request | {"epochs": 2}) for request in (examples("/train")[0], forecast)]
        results = [stack.finished(job)["result"] for job in jobs]
        attack = stack.http.post("/attack", json=examples("/attack")[0] | {"steps": 1}).json()["id"]
        assert stack.finished(attack)["status"] == "succeeded"
        workers = stack.processes("worker.")
        paused.callback(map_living, psutil.Process.resume, workers)
        map_living(psutil.Process.suspend, workers)
        cancelled = submit(stack, **examples("/train")[0])
        stack.http.post(f"/jobs/{cancelled}/cancel").raise_for_status()
        models = ["road", "road:1", *(result["model"] for result in results)]
        stack.http.put("/feeds/waves", json={"model": results[1]["model"]}).raise_for_status()
        stack.http.post("/feeds/waves/readings", json={"x": forecast["graph"]["x"], "timestamps": series["timestamps"]})
        real = {
            "feed": ["waves"],
            "model": models,
            "models": [[model] for model in models],
            "init": models,
            "version": ["1"],
            "dataset": [result["dataset"] for result in results],
            "job": [attack, cancelled, *jobs],
            "weights file": [stack.http.get("/models/road/weights").content],
        }
        schema = schemathesis.openapi.from_dict(DOCUMENT)
        schema.config.update(base_url=str(stack.http.base_url))
        yield Target(stack, schema, real)


def mix_in(case, real, draw):
    """Made-up requests seldom pass the first check, so most are grafted onto what exists and works."""

    def often():
        return draw(st.integers(0, 4)) < 4

    kinds = {"id": "job" if case.path.startswith("/jobs") else "dataset"}
    if case.path.startswith("/feeds"):
        kinds["name"] = "feed"
    if isinstance(case.body, dict) and case.media_type == "application/json" and often():
        kept = draw(st.lists(st.sampled_from(sorted(case.body)), max_size=2)) if case.body else []
        case.body = draw(st.sampled_from(examples(case.path) or [{}])) | {name: case.body[name] for name in kept}
        case.query = {}
    if case.path == "/models" and isinstance(case.body, dict):
        kinds["weights"] = "weights file"
    for part in (case.path_parameters, case.query, case.body):
        for name in part if isinstance(part, dict) else ():
            if (values := real.get(kinds.get(name, name))) and often():
                part[name] = draw(st.sampled_from(values))


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_every_answer_is_one_that_the_document_allows(target, method, path):
    operation = target.schema[path][method]
    statuses = set()
    definition = DOCUMENT["paths"][path][method.lower()]
    typed = "requestBody" in definition or any(one["in"] != "path" for one in definition.get("parameters", ()))
    modes = list(GenerationMode) if typed else [GenerationMode.POSITIVE]

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of(operation.as_strategy(generation_mode=mode) for mode in modes), st.data())
    def send(case, data):
        mix_in(case, target.real, data.draw)
        response = case.call(timeout=HUNG_SECONDS, allow_redirects=False)
        statuses.add(response.status_code)
        if response.status_code == 202:
            target.stack.http.post(f"/jobs/{response.json()['id']}/cancel").raise_for_status()
        assert response.status_code < 500 or (response.status_code, path) == (503, "/readyz"), response.text
        checks = [status_code_conformance, content_type_conformance, response_schema_conformance]
        case.validate_response(response, checks=checks)

    send()
    assert statuses - {404, 429}
