from dataclasses import replace

import pytest

from lipcore import read_graph
from lipcore.models.activations import ACTIVATIONS
from tests.samples import roads
from worker import training
from worker.datasets import Datasets
from worker.errors import StorageError
from worker.models import Models
from worker.runner import run_job


@pytest.fixture
def queue(jobs, folder):
    dataset = Datasets(folder).add(read_graph(roads()))["id"]
    request = {"dataset": dataset, "name": "roads", "promote": False}
    return lambda **more: jobs.create("train", request | {"options": {"lipschitz_bound": 1, "epochs": 3}} | more)["id"]


def test_an_attempt_uses_what_an_earlier_one_published(settings, folder, jobs, queue, monkeypatch):
    job = queue()
    first = jobs.claim(job)
    published = training.run_training(jobs.get(first.job)["request"], settings, folder, jobs, first)
    jobs.release(first, crash="it was killed.")
    monkeypatch.delattr(training, "fit_plan")
    run_job(settings, folder, jobs, jobs.claim(job))
    assert jobs.get(job)["result"] == published
    assert [len(model["names"]) for model in Models(folder).describe_all()] == [1]


def test_a_lost_claim_publishes_nothing(settings, folder, jobs, queue):
    claim = jobs.claim(queue())
    jobs.cancel(claim.job)
    run_job(settings, folder, jobs, claim)
    assert (Models(folder).records(), jobs.get(claim.job)["status"]) == ([], "cancelled")


def test_a_device_that_is_not_there_fails_the_job_with_the_remedy(settings, folder, jobs, queue):
    claim = jobs.claim(queue())
    run_job(settings.model_copy(update={"device": "cuda:99"}), folder, jobs, claim)
    assert "Use 'auto' or 'cpu'" in jobs.get(claim.job)["error"]


@pytest.mark.parametrize("shelf", [Models, Datasets])
def test_a_damaged_file_is_detected(settings, folder, jobs, queue, shelf):
    run_job(settings, folder, jobs, jobs.claim(queue()))
    (record,) = shelf(folder).records()
    path = shelf(folder).path(record["id"])
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(StorageError, match="hash"):
        shelf(folder).load(record["id"])


def test_an_attack_that_beats_a_certificate_fails_its_job_loudly(settings, folder, jobs, queue, monkeypatch, caplog):
    run_job(settings, folder, jobs, jobs.claim(queue(options={"lipschitz_bound": 1, "epochs": 60})))
    (model,) = Models(folder).records()
    options = {"epsilons": [100], "method": "smooth", "steps": 20}
    claim = jobs.claim(
        jobs.create("attack", {"model": model["id"], "dataset": model["dataset"], "options": options})["id"]
    )
    monkeypatch.setitem(ACTIVATIONS, "relu", replace(ACTIVATIONS["relu"], slope=0.1))
    run_job(settings, folder, jobs, claim)
    job = jobs.get(claim.job)
    assert (job["status"], job["result"]) == ("failed", None) and job["error"].startswith("CERTIFICATE BROKEN")
    assert [record.levelname for record in caplog.records] == ["CRITICAL"]
