"""Find each labelled change's commits, before any money is spent."""

import re
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from nitless.core.change import Revisions
from nitless.core.errors import UsageError
from nitless.core.pulls import Remote, RepoRef
from nitless.core.repo_file import REPO_FILE, Layers
from nitless.core.settings import Settings
from nitless.evaluation.cases import Case
from nitless.git.cache import CachedRepo
from nitless.git.local import Clone, open_clone
from nitless.git.repo import Repo

_REPO_NAME = re.compile(r"\w[\w.-]*(/(?!\.+(/|$))[\w.-]+)*")
_COMMIT_ID = re.compile(r"[0-9a-fA-F]{40}")


class Located(Struct, frozen=True):
    case: Case
    repo: Repo
    revisions: Revisions
    settings: Settings


class Sources:
    """Looks in `folder`, which is a clone or holds clones. Only then does it fetch from `site`, if there is one."""

    def __init__(self, folder: Path, site: str | None, layers: Layers, data_folder: Path, stack: ExitStack) -> None:
        self._folder, self._site, self._layers, self._data, self._stack = folder, site, layers, data_folder, stack
        self._clones: dict[Path, Clone] = {}

    def clone(self, folder: Path) -> Clone:
        if folder not in self._clones:
            self._clones[folder] = self._stack.enter_context(open_clone(folder))
        return self._clones[folder]

    def settings(self, repo: Repo, commit: str) -> Settings:
        found = repo.read_through_links(commit, [REPO_FILE]).get(REPO_FILE)
        resolved = self._layers.resolve(found[1] if found else None)
        if resolved.mistakes:
            raise UsageError(" ".join(resolved.mistakes))
        return resolved.settings

    def locate(self, case: Case) -> Located | str:
        """The change, or why it cannot be replayed. Settings are today's, so that today's `ignore` holds."""
        for clone in self._candidates(case.repo):
            if (base := clone.find(case.base)) and (head := clone.find(case.head)):
                base = clone.repo.merge_base(base, head) or base
                clone.download_missing(base, head)
                return self._checked(case, clone.repo, Revisions(base, head, base), clone.find("HEAD") or base)
        commits = base, head = case.base.lower(), case.head.lower()
        if not (self._site and _REPO_NAME.fullmatch(case.repo) and all(map(_COMMIT_ID.fullmatch, commits))):
            return f"no clone under {self._folder} has the commits; pass --repo, or --fetch-from with full commit ids"
        cache = CachedRepo(self._data, RepoRef(self._site, case.repo), self._layers.operator)
        with cache.lock:
            if not cache.repo.folder.exists():
                Repo.create(cache.repo.folder)
        if not all(cache.recover(Remote(f"{self._site}/{case.repo}.git"), commit) for commit in commits):
            return f"{self._site} does not serve the commits without a login; clone it, and pass --repo"
        return self._checked(case, cache.repo, Revisions(base, head, base), base)

    def _checked(self, case: Case, repo: Repo, revisions: Revisions, today: str) -> Located | str:
        if revisions.base == revisions.head:
            return "the base already holds the head; give the commit that the change started from"
        paths = {label.path for label in case.labels}
        known = repo.entries(revisions.head, paths).keys() | repo.entries(revisions.base, paths).keys()
        if unknown := sorted(paths - known):
            return f"a label names {unknown[0]}, which is in neither commit; write paths from the repository's root"
        return Located(case, repo, revisions, self.settings(repo, today))

    def _candidates(self, name: str) -> list[Clone]:
        folders = []
        if _REPO_NAME.fullmatch(name):
            stems = (name.replace("/", "+"), name, name.rpartition("/")[2])
            folders = [self._folder / f"{stem}{ending}" for stem in stems for ending in ("", ".git", "/repo")]
        folders = [folder for folder in folders if (folder / ".git").exists() or (folder / "objects").is_dir()]
        try:
            return [self.clone(folder) for folder in folders or [self._folder]]
        except UsageError:
            if folders or not name or not self._folder.is_dir():
                raise
            return []  # It only holds clones, and none by this name.
