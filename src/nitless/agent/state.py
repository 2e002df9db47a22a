"""The stored state of a session and of its current turn, and how it is saved."""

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
from nitless.store.vault import Vault, WrongKey

TurnStage = Literal["new", "work", "review", "mend", "hand_over", "reply"]
TurnOutcome = Literal["done", "stopped", "failed", "refused"]


class PullProposal(Struct, frozen=True):
    """The title and description that the agent wrote for a pull request."""

    title: str
    body: str = ""


class TurnResult(Struct, kw_only=True):
    """How a turn ended, and the parts of its comment. Only `turn.py` writes these fields."""

    started_at: float = 0
    outcome: TurnOutcome = "done"
    message: str = ""  # The agent's last message.
    notes: list[str] = []  # From nitless itself.
    attachment: str = ""  # A suggestion or a patch, in Markdown.
    push_note: str = field(default="", name="pushed")  # Shown only if there is another reason to comment.
    opened: Topic | None = None


class TurnState(TurnResult, kw_only=True):
    """A turn's result so far and how far it has come, so that it can resume after a crash."""

    turn: int = 0
    stage: TurnStage = "new"
    # These are saved with the agent's step that changed them.
    steps: int = 0
    has_changed: bool = False
    proposal: PullProposal | None = None
    replies: str = ""  # Encrypted: the model's replies to opencode that are not yet in `messages`.


class SessionState(Struct, kw_only=True):
    """What a session keeps between steps and between turns."""

    messages: list[Message] = []
    news: list[str] = []  # What to tell the agent with its next prompt.
    why_unpushable: str = field(default="", name="borrows")  # Set by `SandboxSession`.
    # Written only by `HostCheckout`.
    branch: str = ""
    start: str = ""  # The commit on the forge that the unpushed work began from.
    pushed: str | None = None  # The tip of `branch` on the forge, when last seen.
    fork_owner: str | None = None
    base_tip: str = ""
    # Written only by `CommitAuthors`.
    prompter: str = ""
    authors: dict[str, Identity] = {}
    # Written only by `turn.py`.
    proposal: PullProposal | None = None  # For a pull request that is not open yet.
    reviewed_tree: str = field(default="", name="reviewed")  # What the self-review last read.
    review: str = ""  # This and `checks` are Markdown for the pull request's description.
    checks: str = ""
    last_message: str = ""
    for_author: bool = False  # The unpushed work is meant for the branch of the pull request's author.
    progress: TurnState = field(default_factory=TurnState)


class SavedFiles(Struct, frozen=True):
    """The unpushed work, if there is any, and the session's whole diff."""

    bundles: list[Path]
    diff: str
    may_hold_a_secret: bool


def _encoded(state: SessionState) -> bytes:
    """Mask secrets, but not in signed reasoning or in the latest tool calls, which may still have to run."""
    last = max((index for index, each in enumerate(state.messages) if each.role == "assistant"), default=0)
    messages = [
        replace(each, text=redact(each.text), calls=each.calls if index == last else tuple(map(_masked, each.calls)))
        for index, each in enumerate(state.messages)
    ]
    return redacted_json(replace(state, messages=messages), keep={"messages", "replies"})


def _masked(call: ToolCall) -> ToolCall:
    return replace(call, arguments=redact_data(call.arguments))


class SessionStorage:
    """Loads and saves one session. State, files and log entries share a transaction, so they always agree."""

    def __init__(self, store: Store, vault: Vault, session: Session) -> None:
        self.session, self.state = session, SessionState()
        self._store, self._vault, self._holder = store, vault, secrets.token_hex(8)
        self._files: SavedFiles | None = None
        self._output = ""

    async def take(self) -> None:
        """Load the state and become its only writer. An earlier writer's next save raises `TakenOver`."""
        saved = await self._store.write(session_work.take, self._vault, self.session.id, self._holder)
        self.state = msgspec.json.decode(saved, type=SessionState) if saved else SessionState()

    async def load_work(self, folder: Path) -> list[Path]:
        return await self._store.read(session_work.load_work, self._vault, self.session.id, folder)

    async def load_diff(self) -> str:
        return await self._store.read(session_work.diff_of, self.session.id)

    def stage(self, files: SavedFiles) -> None:
        """The next `save` stores these files."""
        self._files = files

    async def log(self, *entries: LogEntry) -> None:
        await self._store.write(session_log.append, self.session.id, *entries)

    async def show_output(self, text: str) -> None:
        """Publish what the running command has printed so far. The next `save` removes it."""
        if text != self._output:
            await self._store.write(session_work.show_output, self.session.id, self._holder, text)
            self._output = text

    def stage_replies(self, model: str, replies: list[bytes]) -> None:
        """Stage the model's replies, always encrypted: a stream splits a secret into pieces that cannot be masked."""
        encrypted = self._vault.encrypt(self._replies_name(model), msgspec.json.encode(replies)) if replies else b""
        self.state.progress.replies = encrypted.decode()

    def saved_replies(self, model: str) -> list[bytes]:
        try:
            data = self._vault.decrypt(self._replies_name(model), self.state.progress.replies.encode() or b"[]")
        except WrongKey:  # The model has been changed, or this worker lacks the key.
            return []
        return msgspec.json.decode(data, type=list[bytes])

    def _replies_name(self, model: str) -> str:
        return f"replies of {model} in session {self.session.id}"

    async def save(self, *entries: LogEntry, **session_fields: Any) -> None:
        encoded, files, session_id = _encoded(self.state), self._files, self.session.id

        def save(db: sa.Connection) -> Session:
            session = sessions.change(db, session_id, **session_fields)
            session_work.save(db, self._vault, session_id, self._holder, encoded)
            if files:
                session_work.save_work(
                    db, self._vault, session_id, files.bundles, files.diff, encrypt=files.may_hold_a_secret
                )
            if session.pull:
                sessions.link_topic(db, session_id, session.pull)
            session_log.append(db, session_id, *entries)
            for push in (entry for entry in entries if isinstance(entry, BranchPushed)):
                audit.note(db, push.by, "pushed", f"session {session_id}: {push.commit} to {push.branch}", session.repo)
            return session

        self.session, self._output = await self._store.write(save), ""
        self._files = None if self._files is files else self._files

    async def save_token_scope(self, scope: TokenScope | None) -> None:
        await self._store.write(lambda db: sessions.change(db, self.session.id, reach=scope))

    async def claim_for(self, login: str) -> None:
        """Make `login` the session's owner, unless it has one."""

        def claim(db: sa.Connection) -> Session:
            return sessions.change(db, self.session.id, owner=sessions.locked(db, self.session.id).owner or login)

        self.session = await self._store.write(claim)
