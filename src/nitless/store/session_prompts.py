"""Each session's queue of prompts. A prompt's id is the number of its turn."""

import time
from typing import Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from nitless.core.secrets import redacted_json
from nitless.core.sessions import Prompt
from nitless.store.schema import Id, SafeText, metadata
from nitless.store.sessions import session_column

PromptState = Literal["queued", "running", "done"]

prompts = sa.Table(
    "session_prompts",
    metadata,
    sa.Column("id", Id, primary_key=True),
    session_column(),
    sa.Column("key", SafeText, nullable=False, unique=True),  # Names the comment or message, so that it acts once.
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("is_unattended", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("prompt", sa.LargeBinary),  # A command has none, and neither has a turn that is over.
    sa.Index("ix_session_prompts_state", "session_id", "state"),
    sqlite_autoincrement=True,
)


class QueuedPrompt(Struct, frozen=True):
    """A prompt whose turn is waiting or running."""

    turn: int
    session_id: int
    key: str
    state: PromptState
    prompt: Prompt


def is_known(db: sa.Connection, key: str) -> bool:
    return db.scalar(sa.select(prompts.c.id).where(prompts.c.key == key)) is not None


def add(db: sa.Connection, session_id: int, key: str, prompt: Prompt | None) -> int:
    """With no prompt, only the key is recorded."""
    row = {
        "session_id": session_id,
        "key": key,
        "state": "queued" if prompt else "done",
        "is_unattended": bool(prompt and prompt.is_unattended),
        "created_at": time.time(),
        "prompt": prompt and redacted_json(prompt),
    }
    turn: int = db.execute(prompts.insert().returning(prompts.c.id), row).scalar_one()
    return turn


def unfinished(db: sa.Connection, session_id: int) -> list[QueuedPrompt]:
    return _select(db, prompts.c.session_id == session_id)


def queued_since(db: sa.Connection, session_id: int, since: float) -> list[QueuedPrompt]:
    """The prompts queued since then whose turns have not begun."""
    is_waiting = (prompts.c.session_id == session_id) & (prompts.c.state == "queued")
    return _select(db, is_waiting & (prompts.c.created_at >= since))


def get(db: sa.Connection, turn: int) -> QueuedPrompt | None:
    """None once its turn is over."""
    return next(iter(_select(db, prompts.c.id == turn)), None)


def by_key(db: sa.Connection, key: str) -> QueuedPrompt | None:
    return next(iter(_select(db, prompts.c.key == key)), None)


def reword(db: sa.Connection, turn: int, prompt: Prompt) -> None:
    db.execute(prompts.update().where(prompts.c.id == turn).values(prompt=redacted_json(prompt)))


def start(db: sa.Connection, turn: int) -> None:
    db.execute(prompts.update().where(prompts.c.id == turn).values(state="running"))


def finish(db: sa.Connection, turn: int) -> None:
    db.execute(prompts.update().where(prompts.c.id == turn).values(state="done", prompt=None))


def unattended_since(db: sa.Connection, session_id: int, since: float) -> int:
    recent = (prompts.c.session_id == session_id, prompts.c.is_unattended, prompts.c.created_at > since)
    return db.scalar(sa.select(sa.func.count()).where(*recent)) or 0


def unattended_in_a_row(db: sa.Connection, session_id: int, key_ending: str) -> int:
    """Count the latest unbroken run of unattended turns whose keys end in `key_ending`."""
    own, has_ending = prompts.c.session_id == session_id, prompts.c.key.endswith(key_ending)
    other = sa.select(sa.func.max(prompts.c.id)).where(own, ~has_ending)
    since = prompts.c.id > (db.scalar(other) or 0)
    return db.scalar(sa.select(sa.func.count()).where(own, has_ending, prompts.c.is_unattended, since)) or 0


def _select(db: sa.Connection, which: sa.ColumnElement[bool]) -> list[QueuedPrompt]:
    rows = db.execute(sa.select(prompts).where(which, prompts.c.state != "done").order_by(prompts.c.id))
    return [
        QueuedPrompt(row.id, row.session_id, row.key, row.state, msgspec.json.decode(row.prompt, type=Prompt))
        for row in rows
    ]
