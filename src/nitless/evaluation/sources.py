"""Find each labelled change's commits, before any money is spent."""

import re
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct, structs

from nitless.config.layers import SettingsLayers
from nitless.config.settings import Settings
from nitless.core.change import Description, Revisions
from nitless.core.errors import UsageError
from nitless.core.pulls import Remote, RepoRef
from nitless.evaluation.cases import Case
from nitless.git.cache import CachedRepo
from nitless.git.local import Clone, open_clone
from nitless.git.repo import Repo
from nitless.review.repo_settings import settings_at

_REPO_NAME = re.compile(r"\w[\w.-]*(/(?!\.+(/|$))[\w.-]+)*")
_COMMIT_ID = re.compile(r"[0-9a-fA-F]{40}")


class LocatedCase(Struct, frozen=True):
    """A case whose commits are available, so that it can be replayed."""

    case: Case
    repo: Repo
    revisions: Revisions
    description: Description
    settings: Settings


class CaseUnavailable(Exception):
    """A case cannot be replayed. The message says why."""


class CaseLocator:
    """A finder of commits. It looks in `folder` (a clone, or a folder of clones), then fetches from `site`."""

    def __init__(
        self, folder: Path, site: str | None, layers: SettingsLayers, data_folder: Path, stack: ExitStack
    ) -> None:
        self._folder, self._site, self._layers, self._data, self._stack = folder, site, layers, data_folder, stack
        self._clones: dict[Path, Clone] = {}
        self._settings: dict[Clone, Settings | None] = {}

    def clone(self, folder: Path) -> Clone:
        if folder not in self._clones:
            self._clones[folder] = self._stack.enter_context(open_clone(folder))
        return self._clones[folder]

    def settings(self, repo: Repo, commit: str) -> Settings:
        """The settings at a commit, without the fallback model, whose findings would count for the measured one."""
        return structs.replace(settings_at(repo, commit, self._layers).settings, fallback_model=None)

    def locate(self, case: Case) -> LocatedCase:
        located = self._in_a_clone(case) or self._fetched(case)
        repo, revisions = located.repo, located.revisions
        if revisions.base == revisions.head:
            raise CaseUnavailable("the base already holds the head; give the commit that the change started from")
        paths = {label.path for label in case.labels}
        known = repo.entries(revisions.head, paths).keys() | repo.entries(revisions.base, paths).keys()
        if unknown := sorted(paths - known):
            raise CaseUnavailable(
                f"a label names {unknown[0]}, which is in neither commit; write paths from the repository's root"
            )
        return located

    def _in_a_clone(self, case: Case) -> LocatedCase | None:
        for clone in self._candidates(case.repo):
            base, head = clone.find(case.base), clone.find(case.head)
            if base and head:
                base = clone.repo.merge_base(base, head) or base
                clone.download_missing(base, head)
                description = Description(case.title) if case.title else clone.describe(base, head)
                settings = self._current_settings(clone) or self.settings(clone.repo, base)
                return LocatedCase(case, clone.repo, Revisions(base, head, base), description, settings)
        return None

    def _current_settings(self, clone: Clone) -> Settings | None:
        """The settings at HEAD, since the current `ignore` list must hold for old changes too."""
        if clone not in self._settings:
            tip = clone.find("HEAD")
            self._settings[clone] = self.settings(clone.repo, tip) if tip else None
        return self._settings[clone]

    def _fetched(self, case: Case) -> LocatedCase:
        commits = base, head = case.base.lower(), case.head.lower()
        if not (self._site and _REPO_NAME.fullmatch(case.repo) and all(map(_COMMIT_ID.fullmatch, commits))):
            raise CaseUnavailable(
                f"no clone under {self._folder} has the commits; pass --repo, or --fetch-from with full commit ids"
            )
        cache = CachedRepo(self._data, RepoRef(self._site, case.repo), self._layers.operator)
        with cache.lock:
            if not cache.repo.folder.exists():
                Repo.create(cache.repo.folder)
        if not all(cache.recover(Remote(f"{self._site}/{case.repo}.git"), commit) for commit in commits):
            raise CaseUnavailable(f"{self._site} does not serve the commits without a login; clone it, and pass --repo")
        settings = self.settings(cache.repo, base)
        return LocatedCase(case, cache.repo, Revisions(base, head, base), Description(case.title), settings)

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
            return []  # The folder only holds clones, and none has this name.
