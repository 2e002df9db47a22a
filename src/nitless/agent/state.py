"""What a session remembers from step to step, and how that is saved."""

import secrets
from pathlib import Path
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct, field
from msgspec.structs import replace

from nitless.core.events import Topic
from nitless.core.pulls import Identity
from nitless.core.secrets import redact, redact_data, redacted_json
from nitless.core.sessions import BranchPushed, LogEntry, Session, TokenScope
from nitless.llm.messages import Message, ToolCall
from nitless.store import audit, session_log, session_work, sessions
from nitless.store.database import Store

TurnStage = Literal["new", "work", "review", "mend", "hand_over", "reply"]
TurnOutcome = Literal["done", "stopped", "failed", "refused"]


class PullProposal(Struct, frozen=True):
    title: str
    body: str = ""


class TurnState(Struct, kw_only=True):
    """How far one turn has come, so that it goes on from there after a crash."""

    turn: int = 0
    stage: TurnStage = "new"
    started_at: float = 0
    steps: int = 0
    has_changed: bool = False
    proposal: PullProposal | None = None
    outcome: TurnOutcome = "done"
    message: str = ""
    notes: list[str] = []
    attachment: str = ""  # Markdown of ours that ends the comment.
    pushed: str = ""  # A note that is no reason to comment.
    opened: Topic | None = None


class SessionState(Struct, kw_only=True):
    """`start` is the commit on the forge that the unpushed work began from. `pushed` is our branch as last seen."""

    messages: list[Message] = []
    branch: str = ""
    start: str = ""
    pushed: str | None = None
    fork_owner: str | None = None
    base_tip: str = ""
    borrows: str = ""  # Why the sandbox's clone may not be pushed.
    proposal: PullProposal | None = None  # The agent's words for a pull request that is not open yet.
    reviewed: str = ""  # The tree that the self-review read.
    review: str = ""  # What the pull request says about it, in Markdown.
    checks: str = ""
    last_message: str = ""
    news: list[str] = []  # For the agent, with its next prompt.
    prompter: str = ""
    authors: dict[str, Identity] = {}
    progress: TurnState = field(default_factory=TurnState)


class SavedFiles(Struct, frozen=True):
    """The unpushed work, if there is any, and the session's whole diff."""

    bundle: Path | None
    diff: str


def _stored(memory: SessionState) -> bytes:
    """The latest tool calls stay whole, since they may still have to run. So does what a provider has signed."""
    last = max((index for index, each in enumerate(memory.messages) if each.role == "assistant"), default=0)
    messages = [
        replace(each, text=redact(each.text), calls=each.calls if index == last else tuple(map(_masked, each.calls)))
        for index, each in enumerate(memory.messages)
    ]
    return redacted_json(replace(memory, messages=messages), keep={"messages"})


def _masked(call: ToolCall) -> ToolCall:
    return replace(call, arguments=redact_data(call.arguments))


class SessionStorage:
    """Memory, files and log entries are saved in one transaction, so they always tell the same story."""

    def __init__(self, store: Store, session: Session) -> None:
        self.session, self.memory = session, SessionState()
        self._store, self._holder = store, secrets.token_hex(8)
        self._files: SavedFiles | None = None

    async def take(self) -> None:
        saved = await self._store.write(session_work.take, self.session.id, self._holder)
        self.memory = msgspec.json.decode(saved, type=SessionState) if saved else SessionState()

    async def load_work(self, path: Path) -> bool:
        def load(db: sa.Connection) -> bool:
            with path.open("wb") as file:
                return session_work.load_work(db, self.session.id, file)

        return await self._store.read(load)

    async def load_diff(self) -> str:
        return await self._store.read(session_work.diff_of, self.session.id)

    def stage(self, files: SavedFiles) -> None:
        """They go in with the next `save`."""
        self._files = files

    async def log(self, *entries: LogEntry) -> None:
        await self._store.write(session_log.append, self.session.id, *entries)

    async def save(self, *entries: LogEntry, **session_fields: Any) -> None:
        memory, files, session_id = _stored(self.memory), self._files, self.session.id

        def save(db: sa.Connection) -> Session:
            session = sessions.change(db, session_id, **session_fields)
            session_work.save(db, session_id, self._holder, memory)
            if files:
                session_work.save_work(db, session_id, files.bundle, files.diff)
            if session.pull:
                sessions.link_topic(db, session_id, session.pull)
            session_log.append(db, session_id, *entries)
            for push in (entry for entry in entries if isinstance(entry, BranchPushed)):
                audit.note(db, push.by, "pushed", f"session {session_id}: {push.commit} to {push.branch}", session.repo)
            return session

        self.session = await self._store.write(save)
        self._files = None if self._files is files else self._files

    async def show_reach(self, reach: TokenScope | None) -> None:
        await self._store.write(lambda db: sessions.change(db, self.session.id, reach=reach))

    async def claim_for(self, login: str) -> None:
        """The first whose prompt changes anything owns the session."""

        def claim(db: sa.Connection) -> Session:
            return sessions.change(db, self.session.id, owner=sessions.locked(db, self.session.id).owner or login)

        self.session = await self._store.write(claim)
