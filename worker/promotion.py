"""What a promotion changes for a name's callers, and whether `promote: "if_better"` makes it."""

from typing import Any

from lipcore import Graph, Model
from lipcore.device import choose_device
from lipcore.evaluation.promotion import compare, is_blocking, request_changes
from worker.errors import NotFoundError, StorageError
from worker.storage.catalog import Catalog, recorded_model
from worker.storage.names import Version

Promotion = dict[str, Any]
"""As `lipclient.answers.Promotion` describes it."""


def plain_promotion(catalog: Catalog, previous: Version | None, model: str) -> Promotion:
    """It is made whatever it changes, and even if the previous version is damaged."""
    if previous is None:
        return _promotion(previous, promoted=True, reason="The name had no current version.")
    try:
        changes = _changes(catalog, previous.model, model)
    except (NotFoundError, StorageError) as error:
        changes = [f"the versions could not be compared ({error})"]
    return _promotion(previous, promoted=True, reason="It was asked for, so no scores were compared.", changes=changes)


def promotion_if_better(catalog: Catalog, previous: Version | None, model: str, dataset: str, device: str) -> Promotion:
    if previous is None:
        return plain_promotion(catalog, previous, model)
    try:
        changes = _changes(catalog, previous.model, model)
        if any(map(is_blocking, changes)):
            reason = f"It does not answer the same requests as version {previous.number}: {'; '.join(changes)}."
            return _promotion(previous, promoted=False, reason=reason, changes=changes)
        pair = recorded_model(catalog, previous.model), catalog.model(model)
        found = compare(*pair, catalog.graph(dataset), choose_device(device))
    except (NotFoundError, StorageError) as error:
        return _promotion(previous, promoted=False, reason=f"The versions could not be compared. {error}")
    scores = {"labels": found.labels, "previous_metrics": found.current, "metrics": found.new}
    return _promotion(
        previous, promoted=found.is_better, reason=found.reason, changes=changes, dataset=dataset, **scores
    )


def with_promotion(record: dict[str, Any], promotion: Promotion | None) -> dict[str, Any]:
    """A model's record or a job's result, with a warning if the promotion changes what its callers send or get."""
    warnings = list(record["warnings"])
    if promotion and promotion["promoted"] and promotion["changes"]:
        warnings.append(
            f"Programs that ask for '{record['name']}' may break, since against version "
            f"{promotion['previous_version']}, {'; '.join(promotion['changes'])}. To undo it, promote that version."
        )
    return record | {"promotion": promotion, "warnings": warnings}


def _promotion(previous: Version | None, **fields: Any) -> Promotion:
    replaced = {"previous_version": previous and previous.number, "previous_model": previous and previous.model}
    return {"changes": [], **replaced, **fields}


def _changes(catalog: Catalog, previous: str, model: str) -> list[str]:
    return [] if previous == model else request_changes(*_with_data(catalog, previous), *_with_data(catalog, model))


def _with_data(catalog: Catalog, identifier: str) -> tuple[Model, Graph | None]:
    dataset = catalog.models.record(identifier)["dataset"]
    return catalog.model(identifier), catalog.graph(dataset) if dataset else None
