import json
import shutil
import threading
from contextlib import closing
from dataclasses import replace

import pytest
import torch

from lipcore import read_graph
from lipcore.networks.activations import ACTIVATIONS
from tests.samples import roads
from tests.servers import FOREVER
from worker.errors import StorageError
from worker.jobs.kinds import train
from worker.jobs.runner import run_job
from worker.jobs.supervisor import Supervisor
from worker.storage.checkpoints import JobInterrupted
from worker.storage.datasets import Datasets
from worker.storage.models import Models


@pytest.fixture
def queue(jobs, folder):
    dataset = Datasets(folder).add(read_graph(roads()))["id"]
    request = {"dataset": dataset, "name": "roads", "promote": False}
    return lambda **more: jobs.create("train", request | {"options": {"lipschitz_bound": 1, "epochs": 3}} | more)["id"]


def test_an_attempt_uses_what_an_earlier_one_published(settings, folder, jobs, queue, monkeypatch):
    job = queue()
    first = jobs.claim(job)
    published = {}
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "succeed", lambda _, result: published.update(result))
        run_job(settings, folder, jobs, first)
    jobs.release(first, crash="it was killed.")
    monkeypatch.delattr(train, "fit_plan")
    run_job(settings, folder, jobs, jobs.claim(job))
    assert jobs.get(job)["result"] == json.loads(json.dumps(published))
    assert [len(model["names"]) for model in Models(folder).describe_all()] == [1]


def test_a_lost_lease_publishes_nothing(settings, folder, jobs, queue):
    lease = jobs.claim(queue())
    jobs.cancel(lease.job)
    run_job(settings, folder, jobs, lease)
    assert (Models(folder).records(), jobs.get(lease.job)["status"]) == ([], "cancelled")


def test_a_device_that_is_not_there_fails_the_job_with_the_remedy(settings, folder, jobs, queue):
    lease = jobs.claim(queue())
    run_job(settings.model_copy(update={"device": "cuda:99"}), folder, jobs, lease)
    assert "use 'auto' or 'cpu'" in jobs.get(lease.job)["error"]


@pytest.mark.parametrize("store", [Models, Datasets])
def test_a_damaged_file_is_detected(settings, folder, jobs, queue, store):
    run_job(settings, folder, jobs, jobs.claim(queue()))
    (record,) = store(folder).records()
    path = store(folder).path(record["id"])
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(StorageError, match="hash"):
        store(folder).load(record["id"])


def test_an_attack_that_beats_a_certificate_fails_its_job_loudly(settings, folder, jobs, queue, monkeypatch, caplog):
    run_job(settings, folder, jobs, jobs.claim(queue(options={"lipschitz_bound": 1, "epochs": 60})))
    (model,) = Models(folder).records()
    options = {"epsilons": [100], "method": "smooth", "steps": 20}
    lease = jobs.claim(
        jobs.create("attack", {"model": model["id"], "dataset": model["dataset"], "options": options})["id"]
    )
    monkeypatch.setitem(ACTIVATIONS, "relu", replace(ACTIVATIONS["relu"], slope=0.1))
    run_job(settings, folder, jobs, lease)
    job = jobs.get(lease.job)
    assert (job["status"], job["result"]) == ("failed", None) and job["error"].startswith("CERTIFICATE BROKEN")
    assert [record.levelname for record in caplog.records] == ["CRITICAL"]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_job_goes_on_from_its_checkpoint_unless_that_is_damaged(settings, folder, jobs, queue, damaged, monkeypatch):
    options = {"lipschitz_bound": 1, "epochs": 30}
    job = queue(options=options)
    stopping = threading.Event()
    epochs = []

    def report(_, progress):
        epochs.append(progress.epoch)
        if progress.epoch == 20:
            stopping.set()

    monkeypatch.setattr("worker.jobs.progress.ProgressReporter.__call__", report)
    lease = jobs.claim(job)
    with pytest.raises(JobInterrupted):
        run_job(settings, folder, jobs, lease, stopping)
    assert jobs.release(lease) and Models(folder).records() == []
    if damaged:
        content = bytearray(folder.checkpoint_path(job).read_bytes())
        content[-9] ^= 1
        folder.checkpoint_path(job).write_bytes(content)
    epochs.clear()
    run_job(settings, folder, jobs, jobs.claim(job))
    assert epochs[0] == 0 if damaged else epochs[0] >= 20
    unbroken = queue(options=options)
    run_job(settings, folder, jobs, jobs.claim(unbroken))
    assert jobs.get(job)["result"]["model"] == jobs.get(unbroken)["result"]["model"]


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "The worker ran out of memory. Use narrower"),
        (lambda: bytearray(2**60), "The worker ran out of memory. Use narrower"),
        (lambda: throw(torch.OutOfMemoryError("CUDA out of memory.")), "The GPU ran out of memory. Use narrower"),
        (lambda: throw(RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")), "The GPU ran out of memory. Use narrower"),
        (lambda: open("/dev/full", "wb", buffering=0).write(b"0"), "disk is full. Free some space"),  # noqa: PTH123, SIM115
    ],
)
def test_what_runs_out_is_named_with_a_remedy(settings, folder, jobs, queue, monkeypatch, work, words):
    monkeypatch.setattr(train, "fit_plan", lambda *_, **__: work())
    lease = jobs.claim(queue())
    run_job(settings, folder, jobs, lease)
    assert words in jobs.get(lease.job)["error"]


def throw(error):
    raise error


def test_a_disk_that_fills_while_a_model_is_written_leaves_nothing_of_it(settings, folder, jobs, queue, monkeypatch):
    lease = jobs.claim(queue())
    disk = shutil.disk_usage(folder.root)

    def usage(_):
        return disk._replace(free=1000) if any(folder.root.glob("drafts/*/model.safetensors")) else disk

    monkeypatch.setattr(shutil, "disk_usage", usage)
    run_job(settings, folder, jobs, lease)
    assert "disk is full" in jobs.get(lease.job)["error"]
    assert [path for part in ("models", "drafts", "names") for path in (folder.root / part).iterdir()] == []


@pytest.mark.parametrize(("limit", "value"), [("max_job_seconds", 0.1), ("max_job_resident_bytes", 2**24)])
def test_a_job_past_a_limit_fails_once_with_the_setting(settings, folder, jobs, queue, limit, value):
    job = queue(options=FOREVER)
    limited = settings.model_copy(update={limit: value})
    with closing(Supervisor(limited, folder, jobs, stopping=lambda: False)) as supervisor:
        supervisor.run(job)
    state = jobs.get(job)
    assert (state["status"], state["attempts"]) == ("failed", 1) and f"LIPSERVE_{limit.upper()}" in state["error"]
