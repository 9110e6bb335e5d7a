"""Delivery of job ids through Celery."""

import json
import logging
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from kombu.transport.redis import Channel
from redis import RedisError

from worker.config.redis_url import broker_settings
from worker.jobs.lease import Lease
from worker.jobs.store import REDIS_TIMEOUT, JobStore

TASK = "lipserve.run"
ASSIST_TASK = "lipserve.assist"

_RESEND_SECONDS = 5.0
"""A job sent this recently may be on its way from the broker to a claim, and is not sent again."""

_RESEND_PRIORITY = 0
_NEW_PRIORITY = 3
_ASSIST_PRIORITY = 6
"""The lower number goes first, so an interrupted job does not wait behind the whole queue."""

log = logging.getLogger("lipserve")


class Broker:
    def __init__(self, jobs: JobStore) -> None:
        self._jobs = jobs
        self.queue = jobs.prefix + "broker"
        self._lists = (self.queue, f"{self.queue}{Channel.sep}{_NEW_PRIORITY}")
        self.celery = Celery("lipserve", set_as_current=False)
        self.celery.conf.update(
            # Messages are acknowledged on receipt. Celery's own redelivery either waits an hour or runs a job
            # twice at once, so the lease does that work. See lease.py.
            task_acks_late=False,
            task_default_queue=self.queue,
            task_ignore_result=True,
            task_publish_retry=False,
            worker_disable_prefetch=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            **broker_settings(jobs.url, connect_timeout=REDIS_TIMEOUT),
        )

    def send(self, job: str, priority: int = _NEW_PRIORITY) -> None:
        """A failure is only logged: the job is in the store, so maintenance sends it later."""
        if error := self._publish(TASK, [job], task_id=job, priority=priority):
            log.warning("Job %s is stored but not yet sent: %s", job, error)

    def invite(self, lease: Lease, workers: int) -> None:
        """Ask that many workers to assist with a running job, unless earlier invitations are still waiting."""
        if not self._jobs.redis.llen(f"{self.queue}{Channel.sep}{_ASSIST_PRIORITY}"):
            for _ in range(workers):
                if error := self._publish(ASSIST_TASK, [lease.job, lease.attempt], priority=_ASSIST_PRIORITY):
                    log.warning("No other worker was invited: %s", error)
                    return

    def _publish(self, task: str, arguments: list[str | int], **settings: Any) -> Exception | None:
        """Returns the error if the message was not sent."""
        options = {"socket_timeout": REDIS_TIMEOUT} | self.celery.conf.broker_transport_options
        try:
            with self.celery.connection_for_write(transport_options=options) as connection:
                connection.ensure_connection(max_retries=0)
                self.celery.send_task(task, args=arguments, connection=connection, **settings)
        except (OperationalError, RedisError, OSError) as error:
            return error
        return None

    def resend(self) -> None:
        """Send each queued job that has no message in the broker. Any number of processes may call it at once."""
        if due := self._jobs.due_for_resend(_RESEND_SECONDS):
            messages = [text for name in self._lists for text in self._jobs.redis.lrange(name, 0, -1)]
            waiting = {json.loads(text)["headers"]["id"] for text in messages}
            for job in due:
                if job not in waiting and self._jobs.reserve_resend(job, _RESEND_SECONDS):
                    self.send(job, _RESEND_PRIORITY)
