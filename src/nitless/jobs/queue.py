"""Durable queues. Only this file knows DBOS.

Every job is one workflow with no steps, and saves its own progress in our tables. So there is no order of steps for
an upgrade to break, and DBOS holds no code.
"""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions

from nitless.store.database import after_commit

_APPLICATION, _WORKFLOW = "nitless", "job"
_VERSION = "1"  # DBOS would otherwise strand every queued job at each upgrade.
_MAX_CRASHES = 50
_THREADS = 64
_CLEAN_UP_SECONDS = 2
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


class Queue:
    def __init__(self, engine: sa.Engine) -> None:
        self._url = engine.url
        self._client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            lazy=True,
        )
        self._running: set[asyncio.Task[None]] = set()
        self._listening = self._is_stopping = False

    def put(self, db: sa.Connection, queue: str, lane: str, job_id: str, payload: str, delay: float = 0) -> None:
        """Part of the caller's transaction. An id that was put before is ignored, and a lane runs one job at a time."""
        options = EnqueueOptions(
            workflow_name=_WORKFLOW,
            queue_name=queue,
            workflow_id=job_id,
            queue_partition_key=lane,
            app_version=_VERSION,
        )
        if delay > 0:
            options["delay_seconds"] = delay
        self._client.enqueue_in_transaction(db, options, queue, payload)
        after_commit(db, lambda: self._wake(queue))

    async def start(
        self, worker: str, slots: Mapping[str, int], run: Callable[[str, str], Coroutine[None, None, None]]
    ) -> None:
        """`run` gets each job's queue and payload, on the calling event loop."""

        outside = contextvars.copy_context()  # A job's own code is no workflow to DBOS.

        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=_MAX_CRASHES)
        async def job(queue: str, payload: str) -> None:
            if not self._is_stopping:
                task = asyncio.create_task(run(queue, payload), context=outside.copy())
                self._running.add(task)
                await asyncio.wait((task,))
                self._running.discard(task)
                asyncio.get_running_loop().call_later(0.05, self._wake, queue, context=outside)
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
        self._listening = True

    async def stop(self, drain_seconds: int) -> int:
        """Gives the number of jobs that were cut short. They stay pending, for the next worker."""
        # DBOS ends the loop's thread pool as it goes, and a job must not take that for a failure of its own.
        patience = drain_seconds + _CLEAN_UP_SECONDS if self._running else 0
        self._listening, self._is_stopping = False, True
        with ThreadPoolExecutor(1) as thread:
            ending = asyncio.wrap_future(thread.submit(DBOS.destroy, workflow_completion_timeout_sec=patience))
            unfinished = (await asyncio.wait(self._running, timeout=drain_seconds))[1] if self._running else set()
            for task in unfinished:
                task.cancel()
            await ending
        logging.getLogger("dbos").setLevel(logging.ERROR)  # It would warn of each job that we leave pending.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
        await asyncio.gather(*unfinished, return_exceptions=True)
        return len(unfinished)

    async def busy_workers(self) -> set[str]:
        pending = await DBOS.list_workflows_async(status="PENDING", load_input=False, load_output=False)
        return {status.executor_id for status in pending if status.executor_id}

    async def take_over(self, worker: str) -> int:
        return len(await DBOS.recover_workflows_async([worker]))

    async def forget_ended(self, age: float) -> None:
        before = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
        while ended := await DBOS.list_workflows_async(
            status=_ENDED, end_time=before, limit=500, load_input=False, load_output=False
        ):
            await DBOS.delete_workflows_async([status.workflow_id for status in ended])

    def _wake(self, queue: str) -> None:
        if self._listening:
            DBOS.wake_queue(queue)
