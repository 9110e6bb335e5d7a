"""The attack job."""

import time
from dataclasses import asdict
from typing import Any

from lipcore import AttackOptions, attack
from lipcore.device import choose_device
from worker.datasets import Datasets
from worker.folder import Folder
from worker.jobs import Claim, JobStore, patiently
from worker.models import Models
from worker.perturbations import Perturbations
from worker.reporting import Reporter
from worker.settings import Settings


def run_attack(
    request: dict[str, Any], settings: Settings, folder: Folder, jobs: JobStore, claim: Claim
) -> dict[str, Any] | None:
    """The job's result, or None if the claim was lost."""
    model, graph = Models(folder).load(request["model"]), Datasets(folder).load(request["dataset"])
    device, reporter = choose_device(settings.device), Reporter(jobs, claim)
    started = time.perf_counter()
    result = attack(model, graph, AttackOptions.from_mapping(request["options"]), device=device, progress=reporter)
    seconds = time.perf_counter() - started
    reporter.flush()
    if not patiently(lambda: jobs.begin_publishing(claim)):
        return None
    Perturbations(folder).publish(claim, result)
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
        "device": str(device),
    }
