"""What a job is, and what happens when one fails."""

import json
import logging
import random
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from nitless.core.errors import Forbidden, ForgeError, GitError, NotFound, RateLimited, Rejected, describe_error
from nitless.core.events import Topic
from nitless.service.runtime.queue import MAX_INTERRUPTIONS, QueuedJob
from nitless.service.state import Service
from nitless.store.vault import WrongKey

log = logging.getLogger(__name__)

MAX_FAILURES = 40  # About eight hours.
_MAX_PAUSE_SECONDS = 900
_UPGRADE_PAUSE_SECONDS = 120


class RetryLater(Exception):
    """A request to run the job again later. Until then it holds no worker slot, and does not block its partition."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"Put off for {seconds:.0f} s")
        self.seconds = seconds


class Job(QueuedJob, frozen=True, kw_only=True):
    """A piece of durable work. It may run again from the top at any moment, so `run` must be idempotent."""

    async def run(self, service: Service) -> None:
        raise NotImplementedError

    async def give_up(self, service: Service, why: str) -> None:
        """Called when the job has failed for good, to tell whoever waits for it. The failure is already logged."""


def partition_of(topic: Topic) -> str:
    return f"{topic.repo}{'#' if topic.is_pull else '/issues/'}{topic.number}".lower()


async def run_job(
    service: Service, kinds: Mapping[str, type[Job]], queue: str, payload: str, interruptions: int
) -> None:
    fields = json.loads(payload)
    if fields["job"] not in kinds:
        log.warning("a newer nitless queued this job; upgrade every worker", extra={"job": fields["name"]})
        again = fields | {"round": fields.get("round", 0) + 1}
        await service.store.write(service.queue.put_fields, queue, again, _UPGRADE_PAUSE_SECONDS)
        return
    job = msgspec.convert(fields, kinds[fields["job"]])
    if interruptions >= MAX_INTERRUPTIONS:
        hint = "Its operator should look for crashes or a lack of memory."
        await _fail(service, job, f"nitless stopped {interruptions} times in the middle of this work. {hint}")
        return
    next_round = replace(job, round=job.round + 1)
    try:
        await service.reload()  # Another process may have stored a new forge or token.
        await job.run(service)
    except RetryLater as later:
        await service.enqueue(next_round, later.seconds)
    except RateLimited as limit:
        log.warning("job waits for a rate limit", extra={"job": job.name, "seconds": round(limit.retry_after)})
        await service.enqueue(next_round, limit.retry_after + random.uniform(0, 2))
    except Exception as error:  # noqa: BLE001
        why = describe_error(error)
        if is_transient(error) and job.failures < MAX_FAILURES:
            pause = min(2.0**job.failures, _MAX_PAUSE_SECONDS) * random.uniform(0.75, 1.25)
            log.warning("job will be tried again", extra={"job": job.name, "seconds": round(pause), "error": why})
            await service.enqueue(replace(next_round, failures=job.failures + 1), pause)
        else:
            await _fail(service, job, why)


async def _fail(service: Service, job: Job, why: str) -> None:
    log.error("job failed", extra={"job": job.name, "error": why})
    await job.give_up(service, why)


def is_transient(error: Exception) -> bool:
    is_final = isinstance(error, NotFound | Forbidden | Rejected)
    return isinstance(error, ForgeError | GitError | OSError | WrongKey) and not is_final
