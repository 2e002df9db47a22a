"""Let one `git fetch` bring the commits of all the reviews that wait for a repository in this process."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from nitless.core.errors import GitError

MAX_SHARED = 50
FRESH_SECONDS = 30  # Branch tips hold the settings and the rules, so a fetch older than this is repeated.


@dataclass(eq=False)
class _Waiter:
    folder: Path
    refs: Mapping[str, str]  # Each ref of ours, and the forge's ref to fetch into it.
    was_tried: bool = False
    fetched_at: float | None = None


_waiters: list[_Waiter] = []
# Only a waiter's own task may use what was fetched for it. For another task, that fetch may have begun before the push
# that it needs.
_own: ContextVar[_Waiter | None] = ContextVar("waiter", default=None)


@contextmanager
def waiting_for(folder: Path, refs: Mapping[str, str]) -> Iterator[None]:
    """A fetch into `folder` that starts from now on brings these refs too."""
    _waiters.append(waiter := _Waiter(folder, refs))
    token = _own.set(waiter)
    try:
        yield
    finally:
        _own.reset(token)
        _waiters.remove(waiter)


def fetch_shared(folder: Path, refs: Mapping[str, str], fetch: Callable[[Mapping[str, str]], None]) -> None:
    """Fetches `refs` with those of the waiters, unless another fetch has just brought them. Hold the folder's lock."""
    waiters = [waiter for waiter in _waiters.copy() if waiter.folder == folder]
    if (own := _own.get()) and own.folder == folder and own.refs == refs:
        fetched_at, own.fetched_at, own.was_tried = own.fetched_at, None, True
        is_fresh = fetched_at is not None and time.monotonic() - fetched_at < FRESH_SECONDS
        if is_fresh and all((folder / ref).exists() for ref in refs):  # The cache may have been emptied since.
            return
    if others := [waiter for waiter in waiters if not waiter.was_tried][:MAX_SHARED]:
        began = time.monotonic()
        together: dict[str, str] = {}
        for waiter in others:
            waiter.was_tried = True
            together.update(waiter.refs)
        with suppress(GitError):  # One deleted branch fails the whole fetch. Each review then fetches its own refs.
            fetch(together | dict(refs))
            for waiter in others:
                waiter.fetched_at = began
            return
    fetch(refs)
