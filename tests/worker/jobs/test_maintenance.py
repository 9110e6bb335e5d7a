import errno
import os

import pytest
from redis import RedisError

from worker.errors import NotFoundError
from worker.jobs.broker import Broker
from worker.jobs.lease import lock_file, release_abandoned
from worker.jobs.maintenance import Maintenance
from worker.jobs.tickets import Tickets


@pytest.fixture
def maintenance(settings, folder, jobs):
    def run(**changes):
        for step in Maintenance(settings.model_copy(update=changes), folder, jobs, Broker(jobs)).steps():
            step()

    return run


def wipe(jobs):
    jobs.redis.delete(*jobs.redis.keys(jobs.prefix + "*"))


@pytest.mark.parametrize("team", ["default", "grid"])
def test_after_a_wipe_the_unfinished_jobs_come_back_in_order_and_no_others(folder, jobs, maintenance, team):
    team_jobs = jobs.of_team(team)
    tickets = Tickets(folder.team(team), team_jobs)
    made = [tickets.create("train", {"dataset": "d"}, idempotency=str(number)) for number in range(7)]
    done, cancelled, deleted, damaged = (job["id"] for job in made[:4])
    for job in (done, deleted):
        jobs.succeed(jobs.claim(job), {})
    tickets.delete(deleted)
    maintenance()
    tickets.cancel(cancelled)
    (folder.team(team).root / "tickets" / f"{damaged}.json").write_text("{")
    wipe(jobs)
    maintenance()
    assert team_jobs.page(10, None)[0] == made[:3:-1] and team_jobs.find_by_idempotency_key("5") == made[5]["id"]
    wipe(jobs)
    assert sorted(tickets.needing("dataset", "d")) == sorted(job["id"] for job in made[4:])


def test_a_job_whose_ticket_cannot_be_written_is_not_accepted(folder, jobs, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(folder, "write_record", full)
    with pytest.raises(OSError, match="full"):
        Tickets(folder, jobs).create("train", {}, idempotency="once")
    assert (jobs.page(10, None)[0], jobs.waiting(), jobs.find_by_idempotency_key("once")) == ([], 0, None)


def test_a_job_is_given_back_when_its_lock_is_dropped_and_not_before(folder, jobs):
    lease = jobs.claim(jobs.create("train", {})["id"])
    lock = lock_file(folder, lease)
    lock.__enter__()
    assert release_abandoned(folder, jobs) == []
    lock.__exit__(SystemExit, SystemExit(), None)
    assert release_abandoned(folder, jobs) == [lease.job] and jobs.get(lease.job)["status"] == "queued"
    assert list((folder.root / "holds").iterdir()) == []


def test_an_old_job_expires_with_its_files_and_its_key(folder, jobs, maintenance):
    team_jobs = jobs.of_team("grid")
    root = folder.team("grid").root
    old, recent, waiting = (
        team_jobs.create("attack", {}, idempotency=name)["id"] for name in ("old", "recent", "waiting")
    )
    for job in (old, recent):
        jobs.succeed(jobs.claim(job), {})
        (root / "attacks" / f"{job}.1.npz").touch()
        folder.team("grid").checkpoint_path(job).touch()
    jobs.redis.zincrby(jobs.prefix + "ended", -31 * 86400, old)
    maintenance(keep_jobs_days=0)
    assert team_jobs.get(old) and list((root / "checkpoints").iterdir()) == []
    maintenance()
    with pytest.raises(NotFoundError):
        team_jobs.get(old)
    assert [job["id"] for job in team_jobs.page(10, None)[0]] == [
        waiting,
        recent,
    ] and team_jobs.find_by_idempotency_key("old") is None
    assert [path.name for path in (root / "attacks").iterdir()] == [f"{recent}.1.npz"]


def test_a_draft_that_a_crash_left_is_removed(folder, maintenance):
    with folder.draft() as left, folder.draft() as in_use:
        os.utime(left, (0, 0))
        maintenance()
        assert (left.exists(), in_use.exists()) == (False, True)


def test_a_worker_from_before_a_wipe_cannot_write_to_the_restored_job(folder, jobs):
    tickets = Tickets(folder, jobs)
    stale = jobs.claim(tickets.create("train", {})["id"])
    with lock_file(folder, stale):
        wipe(jobs)
        fresh = jobs.claim(tickets.get(stale.job)["id"])
        assert not jobs.fail(stale, "no") and jobs.renew(fresh)


def test_no_lease_runs_out_just_after_redis_was_out_of_reach(settings, folder, jobs, monkeypatch):
    maintenance = Maintenance(settings, folder, jobs, Broker(jobs))
    job = jobs.claim(jobs.create("train", {})["id"]).job
    jobs.lease_seconds = 1e6
    monkeypatch.setattr(jobs.redis, "info", lambda _: {"uptime_in_seconds": 1e9})
    jobs.redis.zadd(jobs.prefix + "leases", {job: 0})
    with monkeypatch.context() as patch, pytest.raises(RedisError):  # noqa: PT012
        patch.setattr(jobs.redis, "ping", lambda: jobs.redis.execute_command("SILENCE"))
        maintenance.requeue()
    maintenance.requeue()
    assert jobs.get(job)["status"] == "running"
    jobs.lease_seconds = 0
    maintenance.requeue()
    assert jobs.get(job)["status"] == "queued"
