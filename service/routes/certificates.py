"""Certificates, plain or signed, and the keys that sign them."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query

from lipclient import answers
from service.context import TeamContext
from service.http.fields import Reference

router = APIRouter(tags=["certificates"])


@router.get("/certificate/{model}", response_model=answers.Certificate | answers.Envelope)
def get_certificate(
    model: Reference,
    context: TeamContext,
    format: Annotated[Literal["json", "dsse"], Query(description="`dsse` gives it in a signed envelope.")] = "json",
) -> Any:
    """The bound, proven from the stored weights, with what it does and does not promise."""
    identifier = context.models.resolve(model)
    certificate = answers.Certificate(model=identifier, **asdict(context.certificate(identifier)))
    return certificate if format == "json" else context.keys.sign(certificate.model_dump_json().encode())


@router.get("/signing-keys", response_model=answers.SigningKeys)
def get_signing_keys(context: TeamContext) -> Any:
    """Every public key that has signed here. `lipserve verify --key` takes this answer as it is."""
    return {"keys": context.keys.public()}
