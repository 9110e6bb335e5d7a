"""The settings that limit what one request may bring or ask for."""

from pydantic import Field
from pydantic_settings import BaseSettings


class Limits(BaseSettings):
    max_body_bytes: int = Field(
        default=2**30, ge=1, description="The largest request body, and the most that a file may unpack to."
    )
