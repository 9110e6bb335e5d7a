"""States as bytes."""

import json
import math

import numpy as np
import pytest
import safetensors.numpy
import torch

from lipcore.models import checkpointer
from lipcore.models.checkpointer import Checkpointer
from lipcore.models.storage import metadata_text
from tests.lipcore.stops import MemoryCheckpoints

CPU = torch.device("cpu")


def saved(state):
    checkpoints = MemoryCheckpoints()
    Checkpointer(checkpoints, lambda: "work", CPU).offer(lambda: state)
    return checkpoints.load()


def loaded(content):
    return Checkpointer(MemoryCheckpoints(content), lambda: "work", CPU).load()


def test_a_state_keeps_its_types_bits_and_order_in_memory():
    plain = {"keys": {("state", 0): None, 3: [True, "list"], 0.1: (2**127 + 1, math.inf, 1 / 3)}}
    array = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)
    tensors = [torch.arange(6.0).view(2, 3).T, torch.tensor(7), torch.zeros(4, 0)]
    state = loaded(saved(plain | {"array": array, "tensors": tensors}))
    np.testing.assert_array_equal(state["array"], array, strict=True)
    assert state.pop("array").strides == array.strides
    torch.testing.assert_close(state["tensors"], tensors, rtol=0, atol=0)
    assert state.pop("tensors")[0].stride() == (1, 3)
    assert state == plain


def test_a_state_is_safetensors_with_a_version():
    content = saved({"weights": torch.ones(2)})
    assert [array.tolist() for array in safetensors.numpy.load(content).values()] == [[1, 1]]
    assert json.loads(metadata_text(content))["format_version"] == checkpointer.FORMAT_VERSION


def test_nothing_is_captured_until_a_checkpoint_is_due():
    checkpoints = MemoryCheckpoints(every=3)
    epochs = iter(range(10))
    for _ in range(7):
        Checkpointer(checkpoints, lambda: "work", CPU).offer(lambda: {"captures": next(epochs)})
    assert [loaded(state) for state in checkpoints.states] == [{"captures": 0}, {"captures": 1}]


def test_every_cut_and_every_changed_byte_is_noticed(caplog):
    content = saved({"epoch": 12, "weights": torch.ones(2, 3)})
    cut = [content[:length] for length in range(len(content))]
    changed = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in range(len(content))]
    others = [safetensors.numpy.save({"0": np.ones(2)}, metadata) for metadata in (None, {"lipserve": "[]"})]
    damaged = [*cut, *changed, *others]
    assert [loaded(state) for state in damaged] == [None] * len(damaged)
    assert [record.levelname for record in caplog.records] == ["WARNING"] * len(damaged)


def test_another_version_is_ignored(monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(checkpointer, "FORMAT_VERSION", 999)
        content = saved({"epoch": 1})
    assert loaded(content) is None and "format version is 999" in caplog.text


@pytest.mark.parametrize("checkpoints", [None, MemoryCheckpoints()], ids=["no checkpoints", "no state"])
def test_a_first_start_gives_no_warning(checkpoints, caplog):
    assert Checkpointer(checkpoints, lambda: "work", CPU).load() is None and not caplog.records
