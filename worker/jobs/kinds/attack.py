"""The attack job."""

import time
from dataclasses import asdict
from typing import Any

from lipcore import AttackOptions, attack
from worker.jobs.attempt import Attempt
from worker.storage.datasets import Datasets
from worker.storage.models import Models
from worker.storage.perturbations import Perturbations


def run_attack(request: dict[str, Any], attempt: Attempt) -> dict[str, Any] | None:
    """The job's result, or None if the claim was lost."""
    attempt.folder.check_room()
    model = Models(attempt.folder).load(request["model"])
    graph = Datasets(attempt.folder).load(request["dataset"])
    device = attempt.device
    options = AttackOptions.from_mapping(request["options"])
    started = time.perf_counter()
    result = attack(model, graph, options, device=device, progress=attempt.reporter, checkpoints=attempt.checkpoints)
    seconds = attempt.checkpoints.earlier_seconds + time.perf_counter() - started
    if not attempt.may_publish():
        return None
    Perturbations(attempt.folder).publish(attempt.claim, result)
    return {
        "model": request["model"],
        "dataset": request["dataset"],
        "options": asdict(result.options),
        "nodes": len(result.nodes),
        "attacked_nodes": len(result.attacked_nodes),
        "snapshots": None if result.snapshots is None else len(result.snapshots),
        "clean": result.clean,
        "curve": result.curve,
        "warnings": result.warnings,
        "seconds": seconds,
        "device": device,
    }
