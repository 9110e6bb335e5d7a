from dataclasses import dataclass
from typing import Annotated

import pytest

from lipcore import InputError
from lipcore.options.constraints import Range, items, key_of
from lipcore.options.validation import BaseOptions, Validator


@dataclass(frozen=True, kw_only=True)
class Attention(BaseOptions):
    heads: Annotated[tuple[Annotated[int, Range(1, 8)], ...], items(2)] | None = None
    """The heads
    of each layer."""


def test_one_declaration_gives_the_check_the_message_and_the_description():
    assert Attention(heads=[2.0]).heads == (2,)
    assert Attention.descriptions() == {"heads": "The heads of each layer."}
    with pytest.raises(InputError) as raised:
        Attention(heads=[9])
    assert str(raised.value) == (
        "heads is [9], but must be a list of up to 2 items, each a whole number from 1 to 8, or null."
    )


def test_the_keys_of_a_table_are_read_when_a_value_is_checked():
    table = {"gcn": 1}
    validator = Validator(Annotated[str, key_of(table)])
    assert not validator.accepts("gat")
    table["gat"] = 2
    assert validator.accepts("gat")
    with pytest.raises(InputError, match='must be "gcn" or "gat"'):
        validator.check("layer", "gin")
