"""The settings that limit what one request may bring or ask for."""

from pydantic import Field
from pydantic_settings import BaseSettings


class Limits(BaseSettings):
    max_body_bytes: int = Field(
        default=2**30, ge=1, description="The largest request body, and the most that a file may unpack to."
    )
    max_unpack_ratio: int = Field(
        default=300, ge=1, description="Past 128 MiB, a body may unpack to at most this many times its own size."
    )
    max_nodes: int = Field(default=10_000_000, ge=1, description="The most nodes in a graph that is sent.")
    max_edges: int = Field(default=50_000_000, ge=1, description="The most edges that a graph may list.")
    max_features: int = Field(
        default=100_000, ge=1, description="The most features, targets or edge labels in a graph that is sent."
    )
    max_json_depth: int = Field(default=32, ge=8, le=256, description="How deep JSON may nest lists and objects.")
    max_model_bytes: int = Field(default=2**29, ge=1, description="The largest model, trained or imported.")
    max_document_bytes: int = Field(
        default=2**32,
        ge=1,
        description="The most memory, by an estimate made first, that one body may take once parsed, or one answer.",
    )
    max_memory_bytes: int = Field(
        default=2**33,
        ge=1,
        description="The most memory, by an estimate made first, that the API may spend on one prediction or "
        "certificate.",
    )
    max_cache_bytes: int = Field(
        default=2**32,
        ge=1,
        description="The most memory that one API process keeps between requests: models, data sets, and all that "
        "it has derived from them.",
    )
    max_operations: int = Field(
        default=2 * 10**11,
        ge=1,
        description="The most arithmetic, by an estimate made first, that the API may spend on one prediction or "
        "certificate.",
    )
    max_job_memory_bytes: int = Field(
        default=2**34, ge=1, description="The most memory, by an estimate made first, that a job may ask of a worker."
    )
