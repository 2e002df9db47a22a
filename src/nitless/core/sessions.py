"""An agent session, what it is asked, and the log of what it does.

All of these are stored, so a new field needs a default and a tag never changes. Every text is plain and untrusted:
whoever shows it escapes it.
"""

from typing import Literal

from msgspec import Struct, field

from nitless.core.events import ThreadPosition, Topic
from nitless.core.pulls import RepoRef
from nitless.core.report import Effort

FORGE = "forge"  # The origin of a prompt in a comment. The others are "web" and a chat platform's name.


class Speaker(Struct, frozen=True):
    """Who sent a prompt, and from where. `login` is always their name on the session's forge."""

    login: str
    origin: str = field(default=FORGE, name="door")


class Feedback(Struct, frozen=True, kw_only=True):
    """What Autofix resumes a session with. `text` holds a review's inline comments too."""

    kind: Literal["comment", "review"]
    is_bot: bool
    url: str
    text: str


class Prompt(Struct, frozen=True, kw_only=True):
    """The request that one turn answers. The kind `pr` is the `!pr` command."""

    kind: Literal["question", "work", "fix", "pr", "feedback", "automation"]
    text: str
    speaker: Speaker
    topic: Topic | None = None  # Where it was said, if on the forge.
    thread: ThreadPosition | None = None
    data: str = ""  # Untrusted background for the agent, such as the thread so far.
    feedback: Feedback | None = None
    url: str = ""
    confirmed: str = ""  # The value of `Session.held` that the owner confirmed.
    description: str | None = None  # The description of `topic`, as the speaker saw it when they opened or assigned it.
    for_author: bool = False  # The pull request's author asks for a change to their own branch.

    @property
    def is_unattended(self) -> bool:
        return self.kind in ("feedback", "automation")


class TokenScope(Struct, frozen=True):
    """What a running turn's forge token can do. The token itself is never stored."""

    repositories: tuple[str, ...]
    permissions: dict[str, str]
    expires: float


class Session(Struct, frozen=True, kw_only=True):
    """An agent session. One that began in chat or from a failed CI run may have no `topic`."""

    id: int = 0
    repo: RepoRef
    topic: Topic | None = None
    title: str
    started_by: Speaker
    start_branch: str = ""  # The branch to start from if there is no pull request. Empty for the default branch.
    owner: str | None = None  # None until someone asks for work.
    admitted: tuple[str, ...] = ()  # Others who may steer it.
    pull_author: str = ""  # If `topic` is a pull request. They may always steer.
    turned_away: tuple[str, ...] = ()
    model: str | None = None
    effort: Effort | None = None
    state: Literal["idle", "working", "closed"] = "idle"
    pull: Topic | None = None  # The pull request that this session opened.
    held: str = ""  # Identifies the changes to protected files that wait for the owner's confirmation.
    reach: TokenScope | None = None
    usd: float = 0
    outgrown_usd: float = -1  # The value of `session_budget_usd` that was last too small to pay for the next step.
    created_at: float = 0
    active_at: float = 0
    last_entry: int = 0


class _Entry(Struct, frozen=True, tag_field="kind"):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class SessionStarted(_Entry, frozen=True, tag="started"):
    """The first entry of a session's log."""

    by: Speaker
    title: str
    url: str = ""


class PromptQueued(_Entry, frozen=True, tag="prompted"):
    """A prompt joined the queue. `turn` is its number, which the entries of its turn repeat."""

    turn: int
    prompt: Prompt


class TurnStarted(_Entry, frozen=True, tag="turn_started"):
    """The agent began to work on a prompt."""

    turn: int
    model: str
    resumed: bool = False  # The turn goes on after a crash, a rate limit or an error that was retried.


class AgentSaid(_Entry, frozen=True, tag="said"):
    """The agent's words between two steps. Its last ones are in `TurnEnded`."""

    text: str


class ToolCalled(_Entry, frozen=True, tag="called"):
    """The agent called a tool. `summary` is the command, the path or the name asked about."""

    tool: str
    summary: str


class ToolReturned(_Entry, frozen=True, tag="returned"):
    """The result of the `ToolCalled` before it."""

    tool: str
    output: str
    ok: bool = True


class DiffChanged(_Entry, frozen=True, tag="changed"):
    """The session's diff is different now. `paths` are the first of the files in it."""

    paths: tuple[str, ...]


class CommandRun(_Entry, frozen=True, tag="commanded"):
    """Someone gave a command, such as `!stop`, and got `answer`."""

    by: Speaker
    command: str
    answer: str


class SessionNotice(_Entry, frozen=True, tag="notice"):
    """A message from nitless itself, not from the agent."""

    text: str
    is_problem: bool = False


class BranchPushed(_Entry, frozen=True, tag="pushed"):
    """The session's commits were pushed."""

    branch: str
    commit: str
    signed: bool
    by: str


class SessionPullOpened(_Entry, frozen=True, tag="opened"):
    """The session opened a pull request."""

    pull: Topic


class TurnEnded(_Entry, frozen=True, kw_only=True, tag="turn_ended"):
    """A turn ended. The agent's last `message` and our `notes` were posted, unless the turn was silent."""

    turn: int
    outcome: Literal["done", "stopped", "failed", "refused", "withdrawn"]
    message: str = ""
    notes: tuple[str, ...] = ()
    url: str = ""
    usd: float | None = 0  # None if the price is unknown.
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0


class SessionClosed(_Entry, frozen=True, tag="closed"):
    """The session was closed."""

    reason: str


LogEntry = (
    SessionStarted
    | PromptQueued
    | TurnStarted
    | AgentSaid
    | ToolCalled
    | ToolReturned
    | DiffChanged
    | CommandRun
    | SessionNotice
    | BranchPushed
    | SessionPullOpened
    | TurnEnded
    | SessionClosed
)


class LogRecord(Struct, frozen=True):
    """A log entry with its time and number. Numbers count from 1 with no gaps, so a reader can resume."""

    number: int
    at: float
    entry: LogEntry
