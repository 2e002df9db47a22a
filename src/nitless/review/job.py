"""What a review needs, and what an engine gives back."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from nitless.core.change import Change
from nitless.core.context import Context
from nitless.core.finding import Finding
from nitless.core.history import History
from nitless.core.report import CheckResult, Dropped, Sent
from nitless.core.settings import Settings
from nitless.git.repo import Repo
from nitless.llm.messages import Reply, Request

T = TypeVar("T")


class Model(Protocol):
    async def ask(self, request: Request, accept: Callable[[Reply], T]) -> T: ...

    def prompt_room(self) -> int: ...


def silent(_: str) -> None:
    """Progress that nobody watches."""


class Job(Struct, frozen=True, kw_only=True):
    """Without a model, a review is the structural pass alone."""

    repo: Repo
    change: Change
    settings: Settings
    model: Model | None
    history: History = History()
    checks: Sequence[CheckResult] = ()
    progress: Callable[[str], None] = silent


class Reading(Struct, kw_only=True):
    """An engine's result. Its findings are tied to the code, and not yet sifted."""

    context: Context
    summary: str = ""
    write_up: str = ""
    findings: list[Finding] = []
    dropped: list[Dropped] = []
    fixed: set[str] = set()  # Earlier findings that the model says are fixed.
    upheld: set[str] = set()  # And those that it says still stand.
    seen: set[str] = set()
    unread: dict[str, str] = {}  # Changed files that were not read in full, and why.
    flaws: list[str] = []  # Why the reading is partial.
    failed: bool = False  # No answer at all.
    unverified: bool = False
    notices: list[str] = []
    sent: list[Sent] = []
