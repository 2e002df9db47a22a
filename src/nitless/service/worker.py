"""Start a worker and stop it cleanly. A new kind of job, queue or loop is listed here."""

import asyncio
import functools
import logging
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from nitless.config.service import ServiceSettings
from nitless.core.errors import UsageError
from nitless.net.client import new_client
from nitless.service import housekeeping
from nitless.service.chat.bridge import chat_bridge_loop
from nitless.service.chat.incoming import HandleChatMessage
from nitless.service.config import Config
from nitless.service.events.catch_up import CatchUp, ReplayTopic, Sweep
from nitless.service.events.intake import HandleEvent
from nitless.service.job import Job, run_job
from nitless.service.notices import PostNotice, SetCheck
from nitless.service.reviews import stats
from nitless.service.reviews.cap_wakeup import cap_wakeup_loop
from nitless.service.reviews.commands import RunCommand
from nitless.service.reviews.job import ReviewJob, ShowFailure
from nitless.service.reviews.new_pipelines import RepeatCheck
from nitless.service.reviews.reply_job import AnswerReply
from nitless.service.reviews.unreviewed_checks import RefreshCheck, ShowSkip
from nitless.service.sessions.closing import close_idle_loop
from nitless.service.sessions.turns import RunTurn
from nitless.service.sessions.withdrawal import WithdrawFinding
from nitless.service.state import Service
from nitless.store import workers
from nitless.store.database import StoreError, database_url, is_missing_file, new_engine, set_up
from nitless.store.vault import KEY_FILE

log = logging.getLogger(__name__)

BackgroundLoop = Callable[[Service], Coroutine[None, None, None]]

JOBS: tuple[type[Job], ...] = (
    HandleEvent,
    ReviewJob,
    ShowFailure,
    RunCommand,
    PostNotice,
    SetCheck,
    ShowSkip,
    RefreshCheck,
    RepeatCheck,
    stats.ReadFindings,
    AnswerReply,
    WithdrawFinding,
    CatchUp,
    Sweep,
    ReplayTopic,
    RunTurn,
    HandleChatMessage,
)
LOOPS: tuple[BackgroundLoop, ...] = (
    lambda service: service.heartbeats.keep_up(),
    lambda service: service.cancellations.watch(),
    housekeeping.trim_caches_loop,
    housekeeping.scrub_loop,
    housekeeping.prune_loop,
    cap_wakeup_loop,
    close_idle_loop,
    chat_bridge_loop,
    stats.aggregate_stats_loop,
)


def _concurrency(settings: ServiceSettings) -> dict[str, int]:
    """How many jobs of each queue one worker runs at once."""
    return {"events": 16, "chores": 8, "reviews": settings.max_reviews, "turns": settings.max_turns}


@asynccontextmanager
async def running_worker(
    config: Config, on_new_config: Callable[[Config], None]
) -> AsyncIterator[tuple[Service, list[asyncio.Task[None]]]]:
    """Yields the service and its loops. A loop never ends unless the process must."""
    engine = _open_database(config)
    is_only_worker = engine.dialect.name == "sqlite"
    async with AsyncExitStack() as stack:
        if is_only_worker:
            stack.enter_context(_lock_data_folder(config.data_folder))
        stack.callback(engine.dispose)
        service = Service(config, engine, await stack.enter_async_context(new_client()))
        service.on_new_config = on_new_config
        await set_up(service.quick_store, service.queue.prepare)
        await service.reload()
        await service.heartbeats.join(alone=is_only_worker)
        kinds = {str(kind.__struct_config__.tag): kind for kind in JOBS}
        await service.queue.start(
            service.heartbeats.worker, _concurrency(service.settings), functools.partial(run_job, service, kinds)
        )
        loops = [asyncio.create_task(loop(service)) for loop in LOOPS]
        try:
            yield service, loops
        finally:
            await _drain(service, loops)


def _open_database(config: Config) -> sa.Engine:
    url = database_url(config.service.database_url, config.data_folder)
    try:
        config.data_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=config.data_folder).close()
        if is_missing_file(url):
            Path(str(url.database)).touch(mode=0o600)
        # These files hold private code and secrets. The folder may be readable by all, and a restore resets their mode.
        for file in (*config.data_folder.glob("nitless.db*"), config.data_folder / KEY_FILE):
            with suppress(FileNotFoundError, PermissionError):  # Only its owner may change it.
                file.chmod(0o600)
    except OSError as error:
        hint = "Set NITLESS_DATA_DIR to a folder of this user."
        raise UsageError(f"{config.data_folder} cannot be written: {error.strerror}. {hint}") from error
    return new_engine(url)


def _lock_data_folder(folder: Path) -> AbstractContextManager[object]:
    try:
        return FileLock(folder / "serve.lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Another nitless serves from {folder}. Stop it, or use Postgres.") from None


async def _drain(service: Service, loops: list[asyncio.Task[None]]) -> None:
    """Let running jobs finish, then stop the loops. The heartbeat must go on until then."""
    seconds = 0 if any(loop.done() for loop in loops) else service.settings.drain_seconds
    log.info("stopping", extra={"drain_seconds": seconds})
    unfinished = await service.queue.stop(seconds)
    for loop in loops:
        loop.cancel()
    await asyncio.gather(*loops, return_exceptions=True)
    with suppress(StoreError):  # The other workers will notice the missed heartbeats.
        await service.quick_store.write(workers.mark_dead, service.heartbeats.worker)
    log.info("stopped", extra={"jobs_handed_on": unfinished})
