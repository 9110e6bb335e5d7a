"""The quick parser of `x` gives what the ordinary one gives, for good bodies and bad ones."""

import json
import random

import numpy as np
import pytest
from fastapi import HTTPException

from lipcore import InputError
from service.http import bodies
from service.http.bodies import Body

BODIES = [
    b'{"model":"m","x":[[[1.5],[-2e3]],[[0],[4]]],"tolerance":{"absolute":2}}',
    json.dumps({"x": [[1, 2.5, 1e-320], [3, 2**64 + 1, -0.0]], "nodes": [0]}, indent=1).encode(),
    b'{"model":"m","x":[[7]]}',
]


def outcome(parse):
    try:
        document = parse()
    except (HTTPException, InputError) as error:
        return str(error)
    return document | {"x": in_floats(document.get("x"))}


def in_floats(x):
    if isinstance(x, list | np.ndarray):
        return [in_floats(item) for item in x]
    return float(x) if type(x) is int else x


def agree(content):
    body = Body(content, "application/json", 2**20)
    return outcome(body.json_with_readings) == outcome(body.json)


@pytest.mark.parametrize("content", BODIES)
def test_a_plain_table_comes_as_an_array(content):
    assert isinstance(Body(content, "", 2**20).json_with_readings()["x"], np.ndarray) and agree(content)


@pytest.mark.parametrize(
    "x",
    [
        *("[[1]2,[3]]", "[[]1,[3]]", "[1[],[3]]", "[[1 2],[3]]", "[[1],[2,3]]", "[[1,],[2,3]]", "[[]]", "[[],[]]"),
        *("[[1e999]]", "[[null]]", "[[true]]", "[[01]]", "[[[[1]]]]", "[[1]]]", "[[[1]]", '[["1"]]', "[[1]],[[2]]"),
        '[[1]],"x":[[2]]',
    ],
)
def test_what_only_looks_like_a_table(x):
    assert agree(b'{"x":%b}' % x.encode()) and agree(b'{"graph":{"x":%b},"x":3}' % x.encode())


def test_damage():
    seeded = random.Random(0)
    for _ in range(3000):
        content = bytearray(seeded.choice(BODIES))
        for _ in range(seeded.randint(1, 3)):
            place = seeded.randrange(len(content))
            content[place : place + seeded.randint(0, 1)] = seeded.choices(b'[],1. "e-', k=seeded.randint(0, 1))
        assert agree(bytes(content)), content


@pytest.mark.parametrize(("size", "pieces"), [(100, 100), (5, 100), (100, 3)])
def test_a_body_is_whole_however_its_pieces_are_held(size, pieces, monkeypatch):
    monkeypatch.setattr(bodies, "_JOINED_BODY", size)
    monkeypatch.setattr(bodies, "_JOINED_PIECES", pieces)
    content = bodies._BodyBuffer()
    for digit in b"0123456789":
        content.add(bytes([digit]))
    assert (content.size, content.take()) == (10, b"0123456789")
