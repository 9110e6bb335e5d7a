from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.stack import wait_for
from worker.errors import ConflictError, NotFoundError, StorageError
from worker.jobs.broker import Broker
from worker.jobs.store import JobStore
from worker.storage.folder import DataFolder


@pytest.fixture
def job(jobs):
    return jobs.create("train", {})["id"]


def test_one_of_many_claims_wins(jobs, job):
    with ThreadPoolExecutor(8) as pool:
        claims = [lease for lease in pool.map(jobs.claim, [job] * 32) if lease]
    assert [lease.attempt for lease in claims] == [1]


def test_a_worker_whose_lease_ran_out_can_change_nothing(jobs, job):
    stale = jobs.claim(job)
    assert jobs.requeue_expired() == []
    assert wait_for(jobs.requeue_expired) == [job]
    fresh = jobs.claim(job)
    writes = [jobs.renew(stale), jobs.report(stale, {}), jobs.begin_publishing(stale), jobs.succeed(stale, {})]
    assert not any([*writes, jobs.fail(stale, "no"), jobs.release(stale)])
    assert jobs.succeed(fresh, {"model": "m"})
    assert jobs.get(job).items() >= {"status": "succeeded", "attempts": 2, "result": {"model": "m"}}.items()


def test_a_renewed_lease_outlasts_one_that_is_not(jobs, job):
    held = jobs.claim(job)
    dropped = jobs.claim(jobs.create("train", {})["id"])
    assert wait_for(lambda: jobs.renew(held) and jobs.requeue_expired()) == [dropped.job]


def test_no_lease_runs_out_while_redis_is_younger_than_a_lease(jobs, job):
    jobs.claim(job)
    jobs.redis.zadd(jobs.prefix + "leases", {job: 0})
    jobs.lease_seconds = 1e6
    assert jobs.requeue_expired() == []


def test_three_crashes_fail_a_job_and_handing_it_back_is_no_crash(jobs, job):
    for crash in ("", "", "", "it fell.", "it fell."):
        jobs.release(jobs.claim(job), crash=crash)
        assert jobs.get(job)["status"] == "queued"
    jobs.release(jobs.claim(job), crash="it broke.")
    assert jobs.get(job)["status"] == "failed"
    assert "3 times. Last, it broke." in jobs.get(job)["error"]


def test_a_cancel_and_a_publication_exclude_each_other(jobs, job):
    lease = jobs.claim(job)
    jobs.cancel(job)
    assert not jobs.begin_publishing(lease)
    other = jobs.claim(jobs.create("train", {})["id"])
    assert jobs.begin_publishing(other)
    with pytest.raises(ConflictError, match="storing its result"):
        jobs.cancel(other.job)


def test_a_job_that_the_broker_lost_is_sent_again_once(jobs, job):
    broker = Broker(jobs)
    for _ in range(2):
        jobs.redis.zadd(jobs.prefix + "queued", {job: 0})
        broker.resend()
        assert jobs.redis.llen(broker.queue) == 1


def test_an_interrupted_job_is_delivered_before_those_that_wait(jobs, job):
    broker = Broker(jobs)
    broker.send(jobs.create("train", {})["id"])
    jobs.release(jobs.claim(job))
    broker.resend()
    with broker.celery.connection_for_read() as connection:
        assert connection.default_channel.basic_get(broker.queue, no_ack=True).headers["id"] == job


def test_two_data_folders_share_a_redis_and_not_their_jobs(settings, job, tmp_path):
    with pytest.raises(NotFoundError):
        JobStore(settings, DataFolder(tmp_path / "other")).get(job)


def test_a_job_from_a_later_release_is_refused(jobs, job):
    jobs.redis.hset(f"{jobs.prefix}job:{job}", "format_version", 3)
    with pytest.raises(StorageError, match="Upgrade"):
        jobs.get(job)


def test_only_the_attempt_that_is_publishing_is_spared_a_limit(jobs, job):
    first = jobs.claim(job)
    assert jobs.begin_publishing(first) and not jobs.abort(first, "Too long.")
    jobs.release(first, crash="it fell.")
    assert jobs.abort(jobs.claim(job), "Too long.") and jobs.get(job)["error"] == "Too long."
