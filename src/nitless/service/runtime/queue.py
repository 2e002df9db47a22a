"""Durable queues. Only this file knows DBOS.

Every job is one workflow with no steps, and saves its own progress in our tables. So there is no order of steps for
an upgrade to break, and DBOS holds no code.
"""

import asyncio
import contextvars
import logging
import math
import random
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, ClassVar

import msgspec
import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from dbos import error as dbos_errors

from nitless.store.database import OUTAGES, StoreError, after_commit, lock

MAX_INTERRUPTIONS = 20
_APPLICATION, _WORKFLOW = "nitless", "job"
_VERSION = "1"  # Fixed, since DBOS runs only jobs of its own application version, which would change at each upgrade.
# A job that crashes its worker interrupts the other jobs there too. After several interruptions each job gets a random
# pause, so that the others do not keep restarting with it.
_INTERRUPTIONS_BEFORE_A_PAUSE, _MAX_PAUSE_SECONDS = 5, 60
_STRANDED_SECONDS = 60
_THREADS = 64
_CLEAN_UP_SECONDS = 2
_LAST_WAIT_SECONDS = 15
# Claiming one job costs DBOS about as much as claiming ten, so a busy worker waits between wakes.
_BUSY_JOBS, _WAKE_GAP_SECONDS = 8, 0.15
_ENDED = ["SUCCESS", "ERROR", "CANCELLED"]

# Gets a job's queue, its payload, and how often a worker has ended in the middle of it.
JobRunner = Callable[[str, str, int], Coroutine[None, None, None]]


class QueuedJob(msgspec.Struct, frozen=True, kw_only=True, tag_field="job"):
    """The stored form of a job. It outlives an upgrade: a tag never changes, and a new field needs a default."""

    queue: ClassVar[str] = "chores"
    name: str  # Unique to this piece of work. The same name and round are never queued twice.
    lane: str  # The queue partition: its jobs run one at a time, in order.
    round: int = 0  # How often the job has been put back in the queue.
    failures: int = 0


class Queue:
    """The job queues that all workers share."""

    def __init__(self, engine: sa.Engine) -> None:
        self._url = engine.url
        self._client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            lazy=True,
        )
        self._running: dict[str | None, asyncio.Task[None]] = {}  # By id.
        self._seen_idle: set[str] = set()
        self._is_stopping = False
        self._loop: asyncio.AbstractEventLoop | None = None  # Set while we take jobs.
        self._wakes: dict[str, float] = {}  # When each queue was last woken, or is about to be.

    def prepare(self, db: sa.Connection) -> None:
        """DBOS would make its schema itself, but answers a missing permission with a traceback."""
        lock(db, "migrations")
        if db.dialect.name != "sqlite" and not sa.inspect(db).has_schema("dbos"):
            db.execute(sa.schema.CreateSchema("dbos"))

    def put(self, db: sa.Connection, job: QueuedJob, delay: float = 0) -> None:
        """Queue a job as part of the caller's transaction."""
        self.put_fields(db, job.queue, msgspec.to_builtins(job), delay)

    def put_fields(self, db: sa.Connection, queue: str, fields: Mapping[str, Any], delay: float) -> None:
        """Like `put`, for a job that has no class in this version."""
        options = _options(queue, fields["lane"], f"{fields['name']}/{fields['round']}", delay)
        self._client.enqueue_in_transaction(db, options, queue, msgspec.json.encode(fields).decode(), 0)
        after_commit(db, lambda: self._wake(queue))

    async def start(self, worker: str, slots: Mapping[str, int], run: JobRunner) -> None:
        """Jobs run on the calling event loop."""
        plain_context = contextvars.copy_context()  # So that DBOS does not treat a job's own code as a workflow.

        # No limit on recovery attempts: at its limit, DBOS would drop a job silently.
        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None)
        async def job(queue: str, payload: str, interruptions: int = 0) -> None:
            if not self._is_stopping:
                task = asyncio.create_task(run(queue, payload, interruptions), context=plain_context.copy())
                self._running[DBOS.workflow_id] = task
                await asyncio.wait((task,))
                self._running.pop(DBOS.workflow_id, None)
                # Wake the queue shortly: by then DBOS has recorded this job's end, so the partition's next job can
                # start.
                asyncio.get_running_loop().call_later(0.05, self._wake, queue, context=plain_context)
                if not (task.cancelled() and self._is_stopping):
                    task.result()
                    return
            await asyncio.Future()  # Returning would tell DBOS that the job is done.

        config = DBOSConfig(
            name=_APPLICATION,
            system_database_url=self._url.render_as_string(hide_password=False),
            application_version=_VERSION,
            executor_id=worker,
            serializer=DBOSPortableJSONSerializer(),
            max_executor_threads=_THREADS,
            sys_db_pool_size=8,
            use_listen_notify=False,
            log_level="WARNING",
        )
        DBOS(config=config)
        DBOS.launch()
        for name, count in slots.items():
            await DBOS.register_queue_async(
                name, worker_concurrency=count, partition_concurrency=1, on_conflict="always_update"
            )
        self._loop = asyncio.get_running_loop()

    async def stop(self, drain_seconds: int) -> int:
        """Returns the number of jobs that were cut short. They stay pending, for the next worker."""
        # `DBOS.destroy` shuts down the loop's thread pool, which would fail a running job. So make it wait until our
        # jobs have drained and cleaned up.
        timeout = drain_seconds + _CLEAN_UP_SECONDS if self._running else 0
        self._loop, self._is_stopping = None, True
        with ThreadPoolExecutor(1) as thread:
            ending = asyncio.wrap_future(thread.submit(DBOS.destroy, workflow_completion_timeout_sec=timeout))
            unfinished = set(self._running.values())
            if unfinished:
                _, unfinished = await asyncio.wait(unfinished, timeout=drain_seconds)
            for task in unfinished:
                task.cancel()
            await ending
        logging.getLogger("dbos").setLevel(logging.ERROR)  # DBOS would warn of each job that we leave pending.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
        if unfinished:  # A job may be saving files or revoking a token, and that service may not answer.
            await asyncio.wait(unfinished, timeout=_LAST_WAIT_SECONDS)
        return len(unfinished)

    async def busy_workers(self) -> set[str]:
        with _outages_as_store_errors():
            pending = await DBOS.list_workflows_async(status="PENDING", load_input=False, load_output=False)
        return {status.executor_id for status in pending if status.executor_id}

    async def take_over(self, worker: str) -> int:
        """Puts the jobs of a worker that is gone back in their queues, and counts them."""
        with _outages_as_store_errors():
            pending = await DBOS.list_workflows_async(status="PENDING", executor_id=worker, load_output=False)
            for status in pending:
                if (status.recovery_attempts or 0) >= _INTERRUPTIONS_BEFORE_A_PAUSE:
                    await self._queue_again(status, pause=True)
            await DBOS.recover_workflows_async([worker])
        return len(pending)

    async def restart_stranded(self, worker: str) -> None:
        """Requeues jobs that DBOS claimed for us just as the database failed.

        They never start, and block a partition.
        """
        cutoff = datetime.fromtimestamp(time.time() - _STRANDED_SECONDS, UTC).isoformat()
        with _outages_as_store_errors():
            ours = await DBOS.list_workflows_async(
                status="PENDING", executor_id=worker, dequeued_before=cutoff, load_output=False
            )
            idle = [status for status in ours if status.workflow_id not in self._running and not self._is_stopping]
            for status in idle:
                # Only at the second look: at the first, it may just have ended.
                if status.workflow_id in self._seen_idle:
                    await self._queue_again(status, pause=False)
        self._seen_idle = {status.workflow_id for status in idle}

    async def forget_ended(self, age: float) -> None:
        before = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
        with _outages_as_store_errors():
            while ended := await DBOS.list_workflows_async(
                status=_ENDED, completed_before=before, limit=500, load_input=False, load_output=False
            ):
                await DBOS.delete_workflows_async([status.workflow_id for status in ended])

    async def _queue_again(self, status: WorkflowStatus, *, pause: bool) -> None:
        """Queues a copy of a job before removing it. The copy's id is fixed, so it cannot be lost or duplicated."""
        assert status.input and status.recovery_attempts and status.queue_partition_key
        queue, payload, *earlier = status.input["args"]
        interruptions = sum(earlier) + status.recovery_attempts
        delay = random.uniform(0, _MAX_PAUSE_SECONDS) if pause and interruptions < MAX_INTERRUPTIONS else 0
        options = _options(queue, status.queue_partition_key, f"{status.workflow_id}+", delay)
        await self._client.enqueue_async(options, queue, payload, interruptions)
        await DBOS.cancel_workflow_async(status.workflow_id)

    def _wake(self, queue: str) -> None:
        """Any thread may call this."""
        if loop := self._loop:
            loop.call_soon_threadsafe(self._schedule_wake, loop, queue)

    def _schedule_wake(self, loop: asyncio.AbstractEventLoop, queue: str) -> None:
        last, now = self._wakes.get(queue, -math.inf), loop.time()
        if last <= now:
            gap = _WAKE_GAP_SECONDS if len(self._running) >= _BUSY_JOBS else 0
            self._wakes[queue] = max(last + gap, now)
            loop.call_at(self._wakes[queue], self._wake_now, queue)

    def _wake_now(self, queue: str) -> None:
        if self._loop:
            DBOS.wake_queue(queue)


def _options(queue: str, partition: str, job_id: str, delay: float) -> EnqueueOptions:
    options = EnqueueOptions(
        workflow_name=_WORKFLOW,
        queue_name=queue,
        workflow_id=job_id,
        queue_partition_key=partition,
        app_version=_VERSION,
    )
    if delay > 0:
        options["delay_seconds"] = delay
    return options


@contextmanager
def _outages_as_store_errors() -> Iterator[None]:
    try:
        yield
    except (*OUTAGES, dbos_errors.DBOSQueryTimeoutError) as error:
        raise StoreError.of(error) from error
