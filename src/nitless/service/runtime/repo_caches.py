"""Keep the repository caches within their limits. They are only copies, so any that is not in use may go."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nitless.config.service import ServiceSettings
from nitless.config.settings import Settings
from nitless.core.pulls import RepoRef
from nitless.git.cache import CachedRepo
from nitless.git.objects import close_readers_in
from nitless.service.runtime.recent_pulls import RecentPulls

# Fetches leave packs and refs behind and grow slow. Past these, a fresh shallow copy is cheaper.
MAX_PACKS, MAX_PULL_REFS = 200, 1000
_JUST_FETCHED_SECONDS = 30  # Whoever fetched it reads it next, perhaps without `using`.


class RepoCaches:
    """This host's cached clones of repositories, and the pull requests that this process has just read."""

    def __init__(self, data_folder: Path, settings: ServiceSettings) -> None:
        self._data_folder, self._settings = data_folder, settings
        self._root = data_folder / "repositories"
        self._in_use: list[Path] = []  # Once for each user. Threads share it.
        self.pulls = RecentPulls()

    @contextmanager
    def using(self, repo: RepoRef) -> Iterator[None]:
        """Hold this while reading a cache, and no process will evict it. The last user ends its idle git processes."""
        folder = self.of(repo).repo.folder
        with folder.with_suffix(".use").open("a") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH)
            self._in_use.append(folder)
            try:
                yield
            finally:
                self._in_use.remove(folder)
                if folder not in self._in_use:
                    close_readers_in(folder)

    def drop(self, repo: RepoRef) -> None:
        _evict(self.of(repo).repo.folder)

    def trim(self, idle_seconds: float = _JUST_FETCHED_SECONDS) -> None:
        """Evict caches that are too old or fragmented, and the least recently used ones over the size limit."""
        for leftover in self._root.glob("*.gone"):
            shutil.rmtree(leftover, ignore_errors=True)
        caches = []
        for folder in self._root.glob("*/"):
            with suppress(FileNotFoundError):  # Another process may be trimming too.
                caches.append((folder.stat().st_mtime, _size(folder), folder))
        excess = sum(size for _, size, _ in caches) - self._settings.cache_size_mb * 2**20
        oldest = time.time() - self._settings.code_retention_days * 86_400
        for used_at, size, folder in sorted(caches):
            is_unwanted = excess > 0 or used_at < oldest or not self._settings.retain_code or _is_fragmented(folder)
            if is_unwanted and used_at < time.time() - idle_seconds and _evict(folder):
                excess -= size

    def of(self, repo: RepoRef) -> CachedRepo:
        return CachedRepo(self._data_folder, repo, Settings())


def _evict(folder: Path) -> bool:
    trash = folder.with_name(f"{secrets.token_hex(8)}.gone")
    with folder.with_suffix(".use").open("a") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            folder.rename(trash)
        except (BlockingIOError, FileNotFoundError):
            return False
    close_readers_in(folder)
    shutil.rmtree(trash, ignore_errors=True)
    return True


def _is_fragmented(folder: Path) -> bool:
    packs, refs = list(folder.glob("objects/pack/*.pack")), list(folder.glob("refs/pulls/*"))
    return len(packs) > MAX_PACKS or len(refs) > MAX_PULL_REFS


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # A fetch renames files as it goes.
                size += Path(parent, name).lstat().st_blocks * 512
    return size
