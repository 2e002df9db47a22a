"""What any worker needs to run a session's next step: the agent's memory, and a bundle of the work not yet pushed."""

from pathlib import Path
from typing import IO

import sqlalchemy as sa

from nitless.core.errors import NitlessError
from nitless.core.secrets import redact_patch
from nitless.store.schema import SafeText, insert, metadata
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
)


class TakenOver(NitlessError):
    """Another worker runs this turn now, since this one seemed dead."""


def take(db: sa.Connection, vault: Vault, session_id: int, holder: str) -> bytes | None:
    """The memory, which from now on only `holder` can save."""
    statement = insert(db, memories).values(session_id=session_id, holder=holder, diff="")
    statement = statement.on_conflict_do_update(index_elements=["session_id"], set_={"holder": holder})
    memory: bytes | None = db.scalar(statement.returning(memories.c.memory))
    return memory and vault.decrypt(f"session {session_id}", memory)


def save(db: sa.Connection, vault: Vault, session_id: int, holder: str, memory: bytes) -> None:
    stored = vault.encrypt_if_secret(f"session {session_id}", memory)
    ours = memories.update().where(memories.c.session_id == session_id, memories.c.holder == holder)
    if not db.execute(ours.values(memory=stored)).rowcount:
        raise TakenOver("Another worker has taken over this turn.")


def save_work(db: sa.Connection, vault: Vault, session_id: int, bundle: Path | None, diff: str) -> None:
    """A bundle cannot be masked, so it is encrypted if its diff holds a secret. Other work opens without the key."""
    masked_diff = redact_patch(diff)
    db.execute(memories.update().where(memories.c.session_id == session_id).values(diff=masked_diff))
    db.execute(chunks.delete().where(chunks.c.session_id == session_id))
    if bundle:
        with bundle.open("rb") as file:
            for number, data in enumerate(iter(lambda: file.read(_CHUNK_BYTES), b"")):
                stored = data if masked_diff == diff else vault.encrypt(f"work of session {session_id}", data)
                db.execute(chunks.insert(), {"session_id": session_id, "number": number, "data": stored})


def load_work(db: sa.Connection, vault: Vault, session_id: int, bundle: IO[bytes]) -> bool:
    """False if all the work has been pushed, or there is none."""
    query, number = sa.select(chunks.c.data).where(chunks.c.session_id == session_id), 0
    while data := db.scalar(query.where(chunks.c.number == number)):
        bundle.write(vault.decrypt(f"work of session {session_id}", data))
        number += 1
    return bool(number)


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
