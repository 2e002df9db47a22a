"""The one input type of a review."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.change import Change
from nitless.core.finding import Finding
from nitless.core.history import ReviewHistory
from nitless.core.report import CheckResult
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles
from nitless.llm.messages import ModelReply, ModelRequest

T = TypeVar("T")


class Model(Protocol):
    """What a review needs from a model client."""

    async def ask(self, request: ModelRequest, accept: Callable[[ModelReply], T]) -> T: ...

    def prompt_room(self) -> int: ...

    def report_progress(self, report: Callable[[str], None]) -> None: ...

    def notices(self) -> list[str]: ...


def no_progress(_: str) -> None:
    """Ignores a progress message."""


class LocalWork(Struct, frozen=True):
    """The work tree that a change's head is a snapshot of."""

    top: Path
    branch: str
    staged: bool = False


class ReviewInput(Struct, frozen=True, kw_only=True):
    """A change to review, with its settings and what is known about it. `target.py` builds one."""

    repo: Repo
    change: Change
    settings: Settings
    name: str = ""  # The repository's name on its forge.
    notices: tuple[str, ...] = ()  # Shown in the report.
    history: ReviewHistory = ReviewHistory()
    spent: float = 0  # Dollars used by earlier reviews of this pull request.
    is_trusted: bool = True  # False for an outsider's code.
    is_by_agent: bool = False  # A session may have written some of the code.
    may_approve: bool = True
    work: LocalWork | None = None
    paths: tuple[str, ...] = ()  # The files and folders that the review is limited to.
    has_outside_agent: bool = False  # An outside agent answers in place of a model.
    head_files: CommitFiles | None = None  # Held here so that all steps share them. See `files_near`.

    # `review_change` fills in the rest.
    model: Model | None = None  # Without one, only the structural pass runs.
    second_model: Model | None = None  # For the second pass of a deep review. Without one, `model` makes it.
    checks: Sequence[CheckResult] = ()
    check_findings: Sequence[Finding] = ()  # Parsed from the lines of the checks' output.
    check_notices: Sequence[str] = ()
    rechecked: frozenset[str] = frozenset()  # Fingerprints of earlier check findings whose check has run in full.
    progress: Callable[[str], None] = no_progress
    data_folder: Path | None = None  # Holds the installed type checkers and their caches.
    install_checkers: bool = False
