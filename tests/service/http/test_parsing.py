"""JSON that is read or written in pieces is the same as when that is done at once."""

import gc
import json
import random
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import orjson
import pytest
from fastapi import HTTPException

from lipcore import InputError
from lipcore.graph import arrays
from service.http import parsing, rendering
from service.http.bodies import Body
from service.http.garbage_collection import full_collections_postponed
from service.http.query import read_query_value
from service.kserve.fields import predict_form

TEXTS = ["", "a", ",", '","', "\\", '\\"', "],[", "{", ":", "é,", "\n", '":1,"']


def any_value(rng, depth):
    kind = rng.random() if depth else 0
    if kind < 0.3:
        return rng.choice([*TEXTS, 0, -7, 2.5, 1e-9, None, True, float("inf")])
    if kind < 0.65:
        return [any_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    return {key: any_value(rng, depth - 1) for key in rng.sample(TEXTS, rng.randrange(5))}


def any_text(rng):
    return json.dumps([any_value(rng, 4)], ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))


def outcome(parse, content):
    try:
        return repr(parse(content))
    except json.JSONDecodeError as error:
        return error.msg, error.lineno, error.colno


def in_pieces(content):
    return parsing.parse_json(content, "It", lenient=True)


@pytest.mark.parametrize("piece", [1, 7, 60])
def test_pieces_give_the_same_value_or_the_same_error(monkeypatch, piece):
    monkeypatch.setattr(parsing, "_PIECE", piece)
    rng = random.Random(piece)
    for _ in range(400):
        text = any_text(rng)
        content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        assert outcome(in_pieces, content) == outcome(json.loads, content)
        at = rng.randrange(len(text))
        damaged = text[:at] + rng.choice(["", *'[]{},:"\\1']) + text[at + rng.choice([0, 1, len(text)]) :]
        with suppress(InputError):  # The damage can make two keys equal.
            assert outcome(in_pieces, damaged.encode()) == outcome(json.loads, damaged.encode()), damaged


@pytest.mark.parametrize("value", [[[1.5, 2]] * 10**5, ['a,"b'] * 10**5, {str(n): {"max": n} for n in range(10**5)}])
def test_the_parser_never_gets_much_of_a_large_body_at_once(monkeypatch, value):
    lengths = []
    loads = orjson.loads
    monkeypatch.setattr(orjson, "loads", lambda text: lengths.append(len(text)) or loads(text))
    content = orjson.dumps({"limits": {"nodes": value}})
    assert Body(content, "", 2**30).json() == {"limits": {"nodes": value}}
    assert max(lengths) < len(content) / 10


@pytest.mark.parametrize("piece", [1, 20, 2**15])
@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('{"tolerance": {"absolute": 9}, "model": "m", "tolerance": {"absolute": 0}}', "tolerance"),
        ('{"limits": {"nodes": {"a": {"max": 1}, "b": {"max": 1}, "a": {"max": 9}}}}', "a"),
        ('{"inputs": [{"a": 1}, {"a": 1, "\\u0061": "\\u003a"}]}', "a"),
        ('{"x": [[1, 2]], "x": [[3, 4]]}', "x"),
        ('{"x": [[NaN]], "y": null, "y": 1}', "y"),
    ],
)
def test_a_repeated_key_is_refused_by_name(monkeypatch, piece, text, key):
    monkeypatch.setattr(parsing, "_PIECE", piece)
    with pytest.raises(InputError, match=f"The body has the key '{key}' twice"):
        Body(text.encode(), "", 2**30).json_with_readings()


def test_json_inside_a_parameter_may_not_repeat_a_key_either():
    with pytest.raises(InputError, match="the key 'max' twice"):
        read_query_value('{"max": 1, "max": 9}')
    with pytest.raises(InputError, match="the key 'l2' twice"):
        predict_form("m", {}, {"tolerance": '{"l2": 1, "l2": 0}'})
    for text in ("NaN", "2012-03-01T08:05", "\ud800", "[" * 40_000 + "1,1", ""):
        assert read_query_value(text) == text


def test_an_error_late_in_a_large_body_has_its_place():
    with pytest.raises(HTTPException, match="Expecting value: line 50001, column 2"):
        Body(b'{"x": [' + b"[1],\n" * 50_000 + b"[,]]}", "", 2**30).json()


@pytest.mark.parametrize("shape", [(30,), (2, 15), (15, 2), (2, 3, 5)])
def test_lists_become_the_same_array_in_blocks(monkeypatch, shape):
    monkeypatch.setattr(arrays, "_OBJECT_BLOCK", 4)
    values = np.arange(30).astype(object)
    values[-1] = None
    floats, nulls = arrays.numbers("x", values.reshape(shape).tolist())
    np.testing.assert_array_equal(floats, values.astype(float).reshape(shape))
    assert np.flatnonzero(nulls).tolist() == [29]


@dataclass
class Band:
    lower: np.ndarray
    note: str = "a"


@pytest.mark.parametrize("shape", [(0,), (3,), (30,), (2, 15), (15, 2), (2, 3, 5)])
def test_an_answer_in_slices_has_the_same_bytes(monkeypatch, shape):
    monkeypatch.setattr(rendering, "_SLICE", 4)
    numbers = np.random.default_rng(0).normal(size=shape)
    outputs = [{"data": numbers.T, "shape": shape}, {"data": numbers.astype(str)}]
    answer = {"band": Band(numbers), "outputs": outputs, "ids": tuple("abcdefghi"), "none": None}
    whole = orjson.dumps(answer, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)
    assert rendering.render_json(answer) == whole


def test_the_collector_resumes_when_the_last_large_request_ends():
    usual = gc.get_threshold()
    first = full_collections_postponed()
    first.__enter__()
    with full_collections_postponed():
        first.__exit__(None, None, None)
        assert gc.get_threshold()[2] > usual[2]
    assert gc.get_threshold() == usual
