"""The documents of the Open Inference Protocol."""

from typing import Any, Literal

from lipclient.answers import Answer


class ServerMetadata(Answer):
    name: str
    version: str
    extensions: list[str]


class Live(Answer):
    live: Literal[True]


class Ready(Answer):
    ready: Literal[True]


class ModelReady(Ready):
    name: str


class TensorMetadata(Answer):
    name: str
    datatype: Literal["BOOL", "INT64", "FP64", "BYTES"]
    shape: list[int]
    """In a model's metadata, −1 is any length."""


class ModelMetadata(Answer):
    name: str
    versions: list[str]
    """All versions of the name, or none for an id."""
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class OutputTensor(TensorMetadata):
    data: list[Any] | None = None
    """Flat, in row-major order."""
    parameters: dict[str, int] | None = None
    """Instead of `data`: `binary_data_size`, its share of the bytes after the JSON."""


class Inferred(Answer):
    model_name: str
    model_version: str | None = None
    id: str | None = None
    parameters: dict[str, str]
    """`model` is the id that answered, `unfamiliar` is `true` or `false`, and `warnings` has one on each line."""
    outputs: list[OutputTensor]
