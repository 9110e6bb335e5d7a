"""Certificates, plain or signed, and the keys that sign them."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query

from lipclient import answers
from lipcore import certify
from service.context import TeamContext
from service.http.fields import Reference
from service.http.query import read_query_branches

router = APIRouter(tags=["certificates"])


@router.get("/certificate/{model}", response_model=answers.Certificate | answers.Envelope)
def get_certificate(
    model: Reference,
    context: TeamContext,
    format: Annotated[Literal["json", "dsse"], Query(description="`dsse` gives it in a signed envelope.")] = "json",
    outages: Annotated[str | None, Query(description="For a `power_flow` model: `17,23`, or a JSON list.")] = None,
) -> Any:
    """The bound, proven from the stored weights, with what it does and does not promise."""
    identifier = context.models.resolve(model)
    branches = read_query_branches(outages) if outages else None
    proven = certify(context.model(identifier), outages=branches) if branches else context.certificate(identifier)
    certificate = answers.Certificate(model=identifier, **asdict(proven))
    return certificate if format == "json" else context.keys.sign(certificate.model_dump_json().encode())


@router.get("/signing-keys", response_model=answers.SigningKeys)
def get_signing_keys(context: TeamContext) -> Any:
    """Every public key that has signed here. `lipserve verify --key` takes this answer as it is."""
    return {"keys": context.keys.public()}
