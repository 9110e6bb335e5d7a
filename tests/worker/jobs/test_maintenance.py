import errno
import os

import pytest
from redis import RedisError

from worker.errors import NotFoundError
from worker.jobs.broker import Broker
from worker.jobs.locks import held, release_abandoned
from worker.jobs.maintenance import Upkeep
from worker.jobs.tickets import Tickets


@pytest.fixture
def upkeep(settings, folder, jobs):
    def run(**changes):
        for step in Upkeep(settings.model_copy(update=changes), folder, jobs, Broker(jobs)).steps():
            step()

    return run


def wipe(jobs):
    jobs.redis.delete(*jobs.redis.keys(jobs.prefix + "*"))


@pytest.mark.parametrize("team", ["default", "grid"])
def test_after_a_wipe_the_unfinished_jobs_come_back_in_order_and_no_others(folder, jobs, upkeep, team):
    own = jobs.of_team(team)
    tickets = Tickets(folder.team(team), own)
    made = [tickets.create("train", {"dataset": "d"}, idempotency=str(number)) for number in range(7)]
    done, cancelled, deleted, damaged = (job["id"] for job in made[:4])
    for job in (done, deleted):
        jobs.succeed(jobs.claim(job), {})
    tickets.delete(deleted)
    upkeep()
    tickets.cancel(cancelled)
    (folder.team(team).root / "tickets" / f"{damaged}.json").write_text("{")
    wipe(jobs)
    upkeep()
    assert own.page(10, None)[0] == made[:3:-1] and own.made_with("5") == made[5]["id"]
    wipe(jobs)
    assert sorted(tickets.needing("dataset", "d")) == sorted(job["id"] for job in made[4:])


def test_a_job_whose_ticket_cannot_be_written_is_not_accepted(folder, jobs, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(folder, "write_record", full)
    with pytest.raises(OSError, match="full"):
        Tickets(folder, jobs).create("train", {}, idempotency="once")
    assert (jobs.page(10, None)[0], jobs.waiting(), jobs.made_with("once")) == ([], 0, None)


def test_a_job_is_given_back_when_its_hold_is_dropped_and_not_before(folder, jobs):
    claim = jobs.claim(jobs.create("train", {})["id"])
    hold = held(folder, claim)
    hold.__enter__()
    assert release_abandoned(folder, jobs) == []
    hold.__exit__(SystemExit, SystemExit(), None)
    assert release_abandoned(folder, jobs) == [claim.job] and jobs.get(claim.job)["status"] == "queued"
    assert list((folder.root / "holds").iterdir()) == []


def test_an_old_job_expires_with_its_files_and_its_key(folder, jobs, upkeep):
    own = jobs.of_team("grid")
    root = folder.team("grid").root
    old, recent, waiting = (own.create("attack", {}, idempotency=name)["id"] for name in ("old", "recent", "waiting"))
    for job in (old, recent):
        jobs.succeed(jobs.claim(job), {})
        (root / "attacks" / f"{job}.1.npz").touch()
        folder.team("grid").checkpoint_path(job).touch()
    jobs.redis.zincrby(jobs.prefix + "ended", -31 * 86400, old)
    upkeep(keep_jobs_days=0)
    assert own.get(old) and list((root / "checkpoints").iterdir()) == []
    upkeep()
    with pytest.raises(NotFoundError):
        own.get(old)
    assert [job["id"] for job in own.page(10, None)[0]] == [waiting, recent] and own.made_with("old") is None
    assert [path.name for path in (root / "attacks").iterdir()] == [f"{recent}.1.npz"]


def test_a_draft_that_a_crash_left_is_removed(folder, upkeep):
    with folder.draft() as left, folder.draft() as in_use:
        os.utime(left, (0, 0))
        upkeep()
        assert (left.exists(), in_use.exists()) == (False, True)


def test_a_worker_from_before_a_wipe_cannot_write_to_the_restored_job(folder, jobs):
    tickets = Tickets(folder, jobs)
    stale = jobs.claim(tickets.create("train", {})["id"])
    with held(folder, stale):
        wipe(jobs)
        fresh = jobs.claim(tickets.get(stale.job)["id"])
        assert not jobs.fail(stale, "no") and jobs.renew(fresh)


def test_no_lease_runs_out_just_after_redis_was_out_of_reach(settings, folder, jobs, monkeypatch):
    upkeep = Upkeep(settings, folder, jobs, Broker(jobs))
    job = jobs.claim(jobs.create("train", {})["id"]).job
    jobs.lease = 1e6
    monkeypatch.setattr(jobs.redis, "info", lambda _: {"uptime_in_seconds": 1e9})
    jobs.redis.zadd(jobs.prefix + "leases", {job: 0})
    with monkeypatch.context() as patch, pytest.raises(RedisError):  # noqa: PT012
        patch.setattr(jobs.redis, "ping", lambda: jobs.redis.execute_command("SILENCE"))
        upkeep.requeue()
    upkeep.requeue()
    assert jobs.get(job)["status"] == "running"
    jobs.lease = 0
    upkeep.requeue()
    assert jobs.get(job)["status"] == "queued"
