import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.http.fields import ATTACK, PREDICT, TRAIN
from tests.samples import ROOT

DOCUMENT = json.loads((ROOT / "openapi/openapi.json").read_text())


def check(value, schema):
    jsonschema.validate(value, schema | {"components": DOCUMENT["components"]})


def test_the_file_is_up_to_date(http):
    assert http.get("/openapi.json").json() == DOCUMENT, "Run `python -m tools.reference`."


def test_the_examples_work_and_fit_their_schemas(stack, http):
    for path in ("/datasets", "/train", "/predict", "/attack"):
        operation = DOCUMENT["paths"][path]["post"]
        request = operation["requestBody"]["content"]["application/json"]
        assert request["examples"]
        for example in request["examples"].values():
            check(example["value"], request["schema"])
            response = http.post(path, json=example["value"]).raise_for_status()
            check(
                response.json(),
                operation["responses"][str(response.status_code)]["content"]["application/json"]["schema"],
            )
            if response.status_code == 202:
                assert stack.finished(response.json()["id"])["status"] == "succeeded"


def test_the_docs_page_needs_no_other_host(http):
    links = re.findall(r'(?:src|href)="([^"]+)"', http.get("/docs").text)
    assert len(links) >= 2
    assert all(link.startswith("/") and http.get(link).is_success for link in links)


ATOMS = st.none() | st.booleans() | st.integers(-1, 3) | st.integers() | st.floats() | st.text(max_size=3)
VALUES = st.recursive(ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("x"), inner))


@pytest.mark.parametrize("path", ["/train", "/predict", "/attack"])
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_no_value_in_any_field_is_a_500(http, trained, path, data):
    form, base = {
        "/train": (TRAIN, {"dataset": trained["dataset"]}),
        "/predict": (PREDICT, {"model": "roads"}),
        "/attack": (ATTACK, {"model": "roads", "epsilons": [1]}),
    }[path]
    change = data.draw(st.dictionaries(st.sampled_from(list(form)), VALUES, min_size=1, max_size=2))
    response = http.post(path, content=json.dumps(base | change))
    if response.status_code == 202:
        http.post(response.headers["location"] + "/cancel")
    assert response.status_code in (200, 202, 404, 422), response.text
