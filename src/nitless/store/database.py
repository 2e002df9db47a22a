"""Open the database, and run transactions off the event loop."""

import asyncio
import logging
import sqlite3
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from nitless.core.errors import NitlessError, UsageError
from nitless.core.text import clip, squeeze

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

RETRY_SECONDS = 1.0
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)
_THREADS = 4
_AFTER_COMMIT = "after commit"
# Without these, a server that vanishes from the network holds a call for a quarter of an hour.
_POSTGRES_OPTIONS = {"connect_timeout": 3, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 5}


class StoreError(NitlessError):
    """The database is unreachable, full or locked. The same call may work later."""

    @classmethod
    def of(cls, error: Exception) -> "StoreError":
        return cls(f"The database failed: {_cause(error)}. Check that it is up and has room.")


def database_url(given: str | None, data_folder: Path) -> sa.URL:
    if not given:
        return sa.URL.create("sqlite", database=str(data_folder / "nitless.db"))
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise UsageError("database_url must look like postgresql://USER:PASSWORD@HOST/NAME. Leave it out for SQLite.")
    return url.set(drivername="postgresql+psycopg")


def is_missing_file(url: sa.URL) -> bool:
    """True for a SQLite file that does not exist. Connecting would create it."""
    return url.get_backend_name() == "sqlite" and not Path(str(url.database)).exists()


def new_engine(url: sa.URL) -> sa.Engine:
    if url.get_backend_name() != "sqlite":
        return _postgres_engine(url)
    engine = sa.create_engine(url, max_overflow=16, hide_parameters=True, connect_args={"timeout": 30})

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("PRAGMA cache_size=-256")  # In kB, for each connection. The system caches the file too.

    @sa.event.listens_for(engine, "begin")
    def begin(db: sa.Connection) -> None:
        # Take the write lock first: a transaction that reads and then writes fails at once if another wrote meanwhile.
        db.exec_driver_sql("BEGIN" if db.get_execution_options().get("only_reads") else "BEGIN IMMEDIATE")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    options = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
    engine = sa.create_engine(url, pool_pre_ping=True, max_overflow=16, hide_parameters=True, connect_args=options)

    @sa.event.listens_for(engine, "begin")
    def begin(db: sa.Connection) -> None:
        if not db.get_execution_options().get("only_reads"):  # A frozen worker must not hold its locks for ever.
            db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '30s'")

    return engine


def migrate(db: sa.Connection) -> None:
    lock(db, "migrations")
    try:
        command.upgrade(_migrations(db), "heads")
    except CommandError as error:
        raise UsageError("A newer nitless wrote this database. Upgrade nitless, or restore a backup.") from error


def require_same_version(db: sa.Connection) -> None:
    """Raises unless the schema is ours. A command must not migrate tables that an older service is still using."""
    wanted = ScriptDirectory.from_config(_migrations(db)).get_heads()
    if is_set_up(db) and set(db.scalars(sa.text("SELECT version_num FROM alembic_version"))) != set(wanted):
        raise UsageError(
            "Another version of nitless wrote this database. Run this command from the service's own version, "
            "or upgrade and restart the service first."
        )


def _migrations(db: sa.Connection) -> Config:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "nitless.store:migrations")
    return config


def is_set_up(db: sa.Connection) -> bool:
    return sa.inspect(db).has_table("alembic_version")


def lock(db: sa.Connection, name: str) -> None:
    """Held until the transaction ends. On SQLite writers already run one at a time."""
    if db.dialect.name != "sqlite":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def after_commit(db: sa.Connection, callback: Callable[[], object]) -> None:
    db.info[_AFTER_COMMIT].append(callback)


class Store:
    """Runs each call as one transaction, in threads of its own, so that a webhook never waits behind jobs.

    If it is set to wait out outages, it repeats a failed call, so the work must be safe to repeat.
    """

    def __init__(self, engine: sa.Engine, *, waits_out_outages: bool = False) -> None:
        self.engine, self._waits_out_outages = engine, waits_out_outages
        self._readers = ThreadPoolExecutor(_THREADS, "store")
        self._writers = ThreadPoolExecutor(1, "store") if engine.dialect.name == "sqlite" else self._readers

    async def read(self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(lambda db: work(db, *args, **kwargs), only_reads=True)

    async def write(self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(lambda db: work(db, *args, **kwargs), only_reads=False)

    async def scrub(self) -> None:
        """Empties SQLite's write-ahead log, which still holds the old pages of deleted data."""
        if self.engine.dialect.name == "sqlite":
            await asyncio.get_running_loop().run_in_executor(self._writers, self._empty_log)

    def _empty_log(self) -> None:
        with (
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(str(self.engine.url.database), timeout=1)) as db,
        ):
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def _run(self, work: Callable[[sa.Connection], T], *, only_reads: bool) -> T:
        threads, warned = self._readers if only_reads else self._writers, False
        while True:
            try:
                return await asyncio.get_running_loop().run_in_executor(threads, self._transact, work, only_reads)
            except StoreError as error:
                if not self._waits_out_outages:
                    raise
                if not warned:
                    log.warning("waiting for the database", extra={"error": str(error)})
                warned = True
            await asyncio.sleep(RETRY_SECONDS)

    def _transact(self, work: Callable[[sa.Connection], T], only_reads: bool) -> T:
        callbacks: list[Callable[[], object]] = []
        try:
            with self.engine.connect().execution_options(only_reads=only_reads) as db, db.begin():
                db.info[_AFTER_COMMIT] = callbacks
                result = work(db)
        except OUTAGES as error:
            raise StoreError.of(error) from error
        for callback in callbacks:
            callback()
        return result


async def set_up(store: Store, prepare_queue: Callable[[sa.Connection], None]) -> None:
    """Migrate the database and prepare the queue. A damaged or foreign database is reported here."""
    try:
        await store.write(migrate)
        await store.write(prepare_queue)
    except sa.exc.DatabaseError as error:
        hint = "Restore a backup." if store.engine.dialect.name == "sqlite" else "Give nitless a database that it owns."
        raise UsageError(f"The database cannot be used: {_cause(error)}. {hint}") from error


def _cause(error: Exception) -> str:
    return clip(squeeze(str(getattr(error, "orig", error))), 300).rstrip(".")
