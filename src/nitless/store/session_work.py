"""What any worker needs to run a session's next step: the agent's memory, and bundles of the work not yet pushed."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from nitless.core.errors import NitlessError
from nitless.core.secrets import redact_patch
from nitless.store.schema import Prose, SafeText, insert, metadata
from nitless.store.session_log import entries
from nitless.store.session_prompts import prompts
from nitless.store.sessions import change, session_column, sessions
from nitless.store.vault import Vault

_BATCH = 20
_CHUNK_BYTES = 8 * 2**20  # Neither database takes a value of 2 GiB.

memories = sa.Table(
    "session_memories",
    metadata,
    session_column(primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("memory", sa.LargeBinary),
    sa.Column("diff", SafeText, nullable=False),
)

chunks = sa.Table(
    "session_chunks",
    metadata,
    session_column(primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Column("bundle", sa.Text, nullable=False, server_default="work.bundle"),  # The file that it is a part of.
)

outputs = sa.Table(
    "session_outputs", metadata, session_column(primary_key=True), sa.Column("text", Prose, nullable=False)
)


class TakenOver(NitlessError):
    """Another worker runs this turn now, since this one seemed dead."""


def take(db: sa.Connection, vault: Vault, session_id: int, holder: str) -> bytes | None:
    """Returns the agent's saved state, which from now on only `holder` can save."""
    statement = insert(db, memories).values(session_id=session_id, holder=holder, diff="")
    statement = statement.on_conflict_do_update(index_elements=["session_id"], set_={"holder": holder})
    memory: bytes | None = db.scalar(statement.returning(memories.c.memory))
    return memory and vault.decrypt(f"session {session_id}", memory)


def save(db: sa.Connection, vault: Vault, session_id: int, holder: str, memory: bytes) -> None:
    stored = vault.encrypt_if_secret(f"session {session_id}", memory)
    ours = memories.update().where(memories.c.session_id == session_id, memories.c.holder == holder)
    if not db.execute(ours.values(memory=stored)).rowcount:
        raise TakenOver("Another worker has taken over this turn.")
    clear_output(db, session_id)


def show_output(db: sa.Connection, session_id: int, holder: str, text: str) -> None:
    if db.scalar(sa.select(memories.c.holder).where(memories.c.session_id == session_id)) == holder:
        statement = insert(db, outputs).values(session_id=session_id, text=text)
        db.execute(
            statement.on_conflict_do_update(index_elements=["session_id"], set_={"text": statement.excluded.text})
        )


def output_of(db: sa.Connection, session_id: int) -> str:
    """What the command that is running now has printed."""
    return db.scalar(sa.select(outputs.c.text).where(outputs.c.session_id == session_id)) or ""


def clear_output(db: sa.Connection, session_id: int) -> None:
    db.execute(outputs.delete().where(outputs.c.session_id == session_id))


def save_work(
    db: sa.Connection, vault: Vault, session_id: int, bundles: Sequence[Path], diff: str, *, encrypt: bool
) -> None:
    """Only bundles with new names are written, after those that are stored already.

    A bundle cannot be masked, so pass `encrypt` if it may hold a secret. Other work opens without the key.
    """
    masked_diff, ours = redact_patch(diff), chunks.c.session_id == session_id
    db.execute(memories.update().where(memories.c.session_id == session_id).values(diff=masked_diff))
    db.execute(chunks.delete().where(ours, chunks.c.bundle.not_in([path.name for path in bundles])))
    kept = db.scalars(sa.select(chunks.c.bundle).where(ours)).all()
    numbers = itertools.count(len(kept))
    for path in (path for path in bundles if path.name not in kept):
        with path.open("rb") as file:
            while data := file.read(_CHUNK_BYTES):
                stored = vault.encrypt(f"work of session {session_id}", data) if encrypt else data
                row = {"session_id": session_id, "number": next(numbers), "bundle": path.name, "data": stored}
                db.execute(chunks.insert(), row)


def load_work(db: sa.Connection, vault: Vault, session_id: int, folder: Path) -> list[Path]:
    """Write the bundles into `folder`, and give them in order. There are none once all the work is pushed."""
    ours, paths = chunks.c.session_id == session_id, []
    rows = db.execute(sa.select(chunks.c.bundle, chunks.c.number).where(ours).order_by(chunks.c.number)).all()
    for name, parts in itertools.groupby(rows, key=lambda row: row.bundle):
        paths.append(folder / name)
        with paths[-1].open("wb") as file:
            for part in parts:
                data = db.scalar(sa.select(chunks.c.data).where(ours, chunks.c.number == part.number)) or b""
                file.write(vault.decrypt(f"work of session {session_id}", data))
    return paths


def diff_of(db: sa.Connection, session_id: int) -> str:
    """All that the session has changed so far, pushed or not, as a patch. A long one is cut."""
    return db.scalar(sa.select(memories.c.diff).where(memories.c.session_id == session_id)) or ""


def erase_closed(db: sa.Connection, before: float, *, keep_work: bool) -> bool:
    """Erase the log and the memory of a few closed sessions. True if there may be more.

    With `keep_work`, one that has unpushed work keeps that, and the memory that goes with it.
    """
    has_log = sa.exists().where(entries.c.session_id == sessions.c.id)
    ids = db.scalars(_closed(before).where(has_log)).all()
    has_work = sa.exists().where(chunks.c.session_id == memories.c.session_id) if keep_work else sa.false()
    db.execute(entries.delete().where(entries.c.session_id.in_(ids)))
    db.execute(memories.delete().where(memories.c.session_id.in_(ids), ~has_work))
    if not keep_work:
        db.execute(chunks.delete().where(chunks.c.session_id.in_(ids)))
    for session_id in db.scalars(sa.select(sessions.c.id).where(sessions.c.id.in_(ids), ~_remembers())).all():
        change(db, session_id, pull=None, held="")
    return bool(ids)


def delete_closed(db: sa.Connection, before: float) -> bool:
    ids = db.scalars(_closed(before)).all()
    db.execute(sessions.delete().where(sessions.c.id.in_(ids)))
    return bool(ids)


def _closed(before: float) -> sa.Select[int]:
    is_running = sa.exists().where(prompts.c.session_id == sessions.c.id, prompts.c.state != "done")
    is_old = (sessions.c.state == "closed", sessions.c.active_at < before, ~is_running)
    return sa.select(sessions.c.id).where(*is_old).limit(_BATCH).with_for_update(key_share=True)


def _remembers() -> sa.Exists:
    return sa.exists().where(memories.c.session_id == sessions.c.id)
