"""One shallow, bare copy of each repository whose pull requests we review."""

import functools
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from filelock import FileLock
from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.change import Revisions
from nitless.core.errors import GitError
from nitless.core.pulls import Pull, PullSource, Remote, RepoRef
from nitless.core.text import decode
from nitless.git.repo import Repo, git_error_text
from nitless.git.shared_fetch import fetch_shared, waiting_for

T = TypeVar("T")

_FIRST_DEPTH = 20
_DEPTH_GROWTH = 10
_LOCK_POLL_SECONDS = 0.01  # A review whose commits are already here holds the lock for less than this.
_NETWORK_FALLBACKS = {"GIT_SSL_CAINFO": "SSL_CERT_FILE", "GIT_SSL_CAPATH": "SSL_CERT_DIR", "http_proxy": "HTTP_PROXY"}
_COMMIT_ID = re.compile(r"[0-9a-f]{7,64}")
_ACCESS_REFUSED = re.compile(r"could not read Username|Authentication failed|not found|error: 40[13]", re.IGNORECASE)

# The reviews of a repository that run at the same time share its git processes, and what has been read from it.
_in_use: WeakValueDictionary[Path, Repo] = WeakValueDictionary()


class FetchedPull(Struct, frozen=True):
    """A fetched pull request's commits, and the tip of the default branch."""

    revisions: Revisions
    default_tip: str


class CachedRepo:
    """One repository in the cache. Fetches hold `lock`; reads need none, since objects are only ever added."""

    def __init__(self, data_folder: Path, ref: RepoRef, settings: Settings) -> None:
        root = data_folder / "repositories"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = root / _digest(str(ref).lower())
        self.repo = _in_use[folder] = _in_use.get(folder) or Repo(folder)
        self.lock = FileLock(self.repo.folder.with_suffix(".lock"))
        self._settings = settings

    def fetch_pull(self, pull: Pull, source: PullSource) -> FetchedPull:
        return self._locked(lambda: self._fetch_pull(pull, source))

    def expecting(self, pull: Pull, source: PullSource) -> AbstractContextManager[None]:
        """Hold this while waiting to call `fetch_pull`. Another review's fetch may then bring the commits."""
        by_remote = _refs(pull, source)
        return waiting_for(self.repo.folder, by_remote[source.remote]) if len(by_remote) == 1 else nullcontext()

    def fetch_branch(self, remote: Remote, branch: str | None) -> str:
        """None means the default branch."""
        theirs, ours = f"refs/heads/{branch}" if branch else "HEAD", _branch_ref(branch or "")

        def fetch() -> str:
            self._fetch(remote, _FIRST_DEPTH, f"+{theirs}:{ours}")
            return self._tip(ours)

        return self._locked(fetch)

    def recover(self, remote: Remote, commit: str) -> bool:
        """Fetch a commit that no branch may hold any more, if the forge still serves it."""
        try:
            return bool(self._locked(lambda: self._ensure_commit(remote, commit, 1)))
        except GitError:
            return False

    def deepen(self, remote: Remote, commits: Iterable[str]) -> None:
        """Fetch as much of their history as is allowed, for a push to a fork that lacks it."""
        with self.lock:
            self._fetch(remote, self._settings.max_clone_depth, *map(_valid_commit_id, commits))

    def merge_base(self, remote: Remote, one: str, other: str) -> str | None:
        """Fetches as much of the two commits' history as that takes, up to `max_clone_depth`."""
        depth, limit = 0, self._settings.max_clone_depth
        with self.lock:
            while True:
                base, is_cut = self._merge_base(one, other)
                if not is_cut or depth >= limit:
                    return base
                depth = min(depth * _DEPTH_GROWTH or _FIRST_DEPTH, limit)
                for commit in (one, other):
                    with suppress(GitError):  # Only a fork may have it.
                        self._fetch(remote, depth, _valid_commit_id(commit))

    def _locked(self, fetch: Callable[[], T]) -> T:
        """Runs `fetch` under the lock. If it fails and the cache is damaged, it runs once more on an empty cache."""
        with self.lock.acquire(poll_interval=_LOCK_POLL_SECONDS):
            try:
                return fetch()
            except GitError:
                if not self._is_damaged():
                    raise
            shutil.rmtree(self.repo.folder, ignore_errors=True)
            self._create()
            return fetch()

    def _is_damaged(self) -> bool:
        arguments = ("fsck", "--connectivity-only", "--no-dangling")
        if not self.repo.folder.exists():
            return False
        return self.repo.attempt(*arguments, timeout=self._settings.fetch_timeout_seconds).returncode > 0

    def _create(self, object_format: str = "sha1") -> None:
        try:
            Repo.create(self.repo.folder, object_format)
        except OSError as error:
            raise GitError(f"{self.repo.folder} cannot be written: {error.strerror}. Check the disk.") from error

    def _fetch_pull(self, pull: Pull, source: PullSource) -> FetchedPull:
        base_ref, default_ref, by_remote = _base_ref(pull), _branch_ref(pull.default_branch), _refs(pull, source)
        depth = first_depth = min(_FIRST_DEPTH, self._settings.max_clone_depth)
        while True:
            for remote, refs in by_remote.items():
                fetch = functools.partial(self._fetch_refs, remote, depth)
                if depth == first_depth and len(by_remote) == 1:
                    fetch_shared(self.repo.folder, refs, fetch)
                else:
                    fetch(refs)
            head = self._ensure_commit(source.head_remote or source.remote, pull.head, depth)
            tip, default_tip = self._tip(base_ref), self._tip(default_ref)
            base, is_cut = self._merge_base(tip, head)
            if not is_cut or depth >= self._settings.max_clone_depth:
                break
            depth = min(depth * _DEPTH_GROWTH, self._settings.max_clone_depth)
        if base is None:
            hint = "Rebase it, or raise max_clone_depth." if is_cut else "Open it against another branch."
            raise GitError(f"The pull request shares no commit with {pull.base_branch}. {hint}")
        return FetchedPull(Revisions(base, head, rules=tip), default_tip)

    def _ensure_commit(self, remote: Remote, commit: str, depth: int) -> str:
        """Fetches the commit if it is missing: a pull request's ref can lag behind the API, or be ahead of it."""
        if found := self.repo.commit(_valid_commit_id(commit)):
            return found
        try:
            self._fetch(remote, depth, commit)
        except GitError as error:
            raise GitError(f"Commit {commit[:10]} cannot be fetched; the branch has moved. Review it again.") from error
        return commit

    def _tip(self, ref: str) -> str:
        if tip := self.repo.commit(ref):
            return tip
        raise GitError("A branch that was just fetched cannot be read. Try again.")

    def _merge_base(self, tip: str, head: str) -> tuple[str | None, bool]:
        """Also whether the history is too short: until both sides reach common history, the merge base may be wrong."""
        apart = decode(self.repo.run("rev-list", "--boundary", f"{tip}...{head}")).split()
        reached = [commit[1:] for commit in apart if commit.startswith("-")]  # Every merge base is among these.
        shallow = self.repo.folder / "shallow"
        is_cut = shallow.exists() and not set(shallow.read_text().split()).isdisjoint(apart)
        return reached[0] if len(reached) == 1 else self.repo.merge_base(tip, head), is_cut

    def _fetch_refs(self, remote: Remote, depth: int, refs: Mapping[str, str]) -> None:
        self._fetch(remote, depth, *(f"+{theirs}:{ours}" for ours, theirs in refs.items()))

    def _fetch(self, remote: Remote, depth: int, *refspecs: str) -> None:
        folder = self.repo.folder
        if not (folder / "HEAD").exists():
            self._create()
        for stale in (*folder.glob("*.lock"), *folder.glob("refs/*/*.lock")):  # Left by a killed fetch.
            stale.unlink()
        os.utime(folder)  # Eviction goes by last use.
        try:
            result = self.repo.attempt(
                *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", f"--depth={depth}"),
                *("--", remote.url, *refspecs),
                env=remote_environment(remote),
                timeout=self._settings.fetch_timeout_seconds,
            )
        finally:
            for partial in folder.glob("objects/pack/tmp_*"):
                partial.unlink(missing_ok=True)
        # Only the forge knows the repository's hash algorithm.
        if b"mismatched algorithms: client sha1" in result.stderr:
            self._create("sha256")
            self._fetch(remote, depth, *refspecs)
        elif result.returncode:
            problem = git_error_text(result)
            refused = _ACCESS_REFUSED.search(problem)
            hint = "Check that the token may read the repository's code." if refused else "Try again."
            raise GitError(f"Could not fetch {remote.url}: {problem}. {hint}")
        limit = self._settings.max_repository_mb
        if sum(pack.stat().st_size for pack in folder.glob("objects/pack/*.pack")) > limit * 2**20:
            raise GitError(f"{remote.url} takes more than {limit:,} MB. Raise max_repository_mb.")


def remote_environment(remote: Remote) -> dict[str, str]:
    """The token lives only in the environment of one call, and no redirect may carry it to another host."""
    config = {"http.followRedirects": "false"}
    if remote.authorization:
        config["http.extraHeader"] = f"Authorization: {remote.authorization}"
    env = {"GIT_CONFIG_COUNT": str(len(config)), "GIT_ALLOW_PROTOCOL": "http:https"}
    for theirs, usual in _NETWORK_FALLBACKS.items():
        if value := os.environ.get(theirs) or os.environ.get(usual):
            env[theirs] = value
    for number, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def _refs(pull: Pull, source: PullSource) -> dict[Remote, dict[str, str]]:
    """For each remote, our refs and what to fetch into them."""
    wanted = {_branch_ref(pull.default_branch): f"refs/heads/{pull.default_branch}"}
    base = _closed_base(pull)
    wanted[_base_ref(pull)] = _valid_commit_id(base) if base else f"refs/heads/{pull.base_branch}"
    by_remote = {source.remote: wanted}
    by_remote.setdefault(source.head_remote or source.remote, {})[f"refs/pulls/{pull.ref.number}"] = source.head_ref
    return by_remote


def _base_ref(pull: Pull) -> str:
    return f"refs/pulls/{pull.ref.number}-base" if _closed_base(pull) else _branch_ref(pull.base_branch)


def _closed_base(pull: Pull) -> str | None:
    """The base commit of a closed pull request. Its base branch may hold the head by now, or be gone."""
    return None if pull.is_open else pull.base


def _branch_ref(branch: str) -> str:
    """Hashed, so that `fix` and a later `fix/more` do not collide."""
    return f"refs/branches/{_digest(branch)}"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:24]


def _valid_commit_id(commit: str) -> str:
    if not _COMMIT_ID.fullmatch(commit):
        raise GitError("The forge named no commit for this pull request. Check that its branch still exists.")
    return commit
