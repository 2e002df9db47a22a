"""What a review needs."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.change import Change
from nitless.core.history import ReviewHistory
from nitless.core.report import CheckResult
from nitless.git.repo import Repo
from nitless.llm.messages import ModelReply, ModelRequest

T = TypeVar("T")


class Model(Protocol):
    async def ask(self, request: ModelRequest, accept: Callable[[ModelReply], T]) -> T: ...

    def prompt_room(self) -> int: ...


def no_progress(_: str) -> None:
    """Progress that nobody watches."""


class ReviewInput(Struct, frozen=True, kw_only=True):
    """Without a model, a review is the structural pass alone."""

    repo: Repo
    change: Change
    settings: Settings
    model: Model | None
    history: ReviewHistory = ReviewHistory()
    checks: Sequence[CheckResult] = ()
    progress: Callable[[str], None] = no_progress
