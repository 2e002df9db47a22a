"""The host's own copy of a session's code: the forge's branches as they are now, with the saved work on top."""

import asyncio
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nitless.agent.hidden_files import changed_paths, check_hidden_files, check_new_files
from nitless.agent.hidden_merge import check_merge
from nitless.agent.state import SavedFiles, SessionStorage
from nitless.broker.hidden_content import HiddenFiles
from nitless.config.layers import RepoFileError
from nitless.config.settings import Settings
from nitless.core.change import Change, Description, Revisions
from nitless.core.ignore import IgnoreRules, withheld
from nitless.core.pulls import Pull, Remote, RepoRef
from nitless.core.sessions import DiffChanged, Session, SessionNotice
from nitless.core.text import decode
from nitless.forges.protocols import Forge
from nitless.git import push
from nitless.git.bundle import BadBundle, Bundle, BundledWork, may_hold_a_secret, repo_with_alternates, unbundle
from nitless.git.cache import CachedRepo
from nitless.git.checkout import object_format
from nitless.git.diff import read_change
from nitless.git.patch import naming_every_file, paths_longer_than, split_patch
from nitless.git.repo import Repo
from nitless.git.stubs import files_of
from nitless.policy.triggers import SESSION_BRANCHES
from nitless.review.repo_settings import BrokenSettings, settings_at
from nitless.review.runtime import Runtime

MAX_DIFF_BYTES = 2**20
_LARGE_FILE_BYTES, _MAX_DIFF_TRIES = MAX_DIFF_BYTES // 10, 5
_MAX_PATHS_LOGGED = 100
_MAX_PATHS_DIFFED = 2000  # The paths go on a command line.


class MergeTarget(Struct, frozen=True, kw_only=True):
    """What the session's work will be merged into: someone's pull request, or else a branch."""

    branch: str
    tip: str
    default_tip: str
    pull: Pull | None = None
    revisions: Revisions | None = None  # Of that pull request.
    fork_owner: str | None = None  # Whose fork the checkout's code came from.

    @property
    def is_in_fork(self) -> bool:
        return self.fork_owner is not None


class HostCheckout:
    """The session's code on the host. Look-ups, reviews and pushes read it, so git never runs on the sandbox's tree."""

    base: MergeTarget
    remote: Remote
    repo: Repo
    settings: Settings

    def __init__(self, forge: Forge, runtime: Runtime, storage: SessionStorage, folder: Path) -> None:
        self._forge, self._runtime, self._storage, self._folder = forge, runtime, storage, folder
        self._state = storage.state
        self.cache = CachedRepo(runtime.data_folder, storage.session.repo, runtime.layers.operator)
        self.bundles: Sequence[Bundle] = ()  # The unpushed work. Each builds on those before it.
        self.lost_patch = ""  # The diff of saved work that could not be restored.
        self.our_tip: str | None = None  # The session's branch on the forge, when the turn began.
        self._fork_points: dict[tuple[str, ...], str | None] = {}
        self._fetched: set[str] = set()
        self._checked_commits: set[str] = set()
        self._merge_base = cache(self._find_merge_base)
        self._secret_in_file: dict[tuple[str, str], bool] = {}

    @property
    def work(self) -> BundledWork | None:
        return self.bundles[-1].work if self.bundles else None

    @property
    def files(self) -> str:
        """A commit of the files as they are now."""
        return self.work.files if self.work else self._state.start

    async def prepare(self, *, is_new_turn: bool) -> None:
        """Between turns, a session with no unpushed work moves on to the newest commit."""
        storage, state = self._storage, self._state
        self.remote = await self._forge.remote(storage.session.repo)
        self.base = await self._find_base(storage.session)
        self.repo = repo_with_alternates(self._folder / "git", self.cache.repo, object_format(self.base.tip))
        # Every save asks about the same commits.
        self.files_of = lru_cache(maxsize=4)(partial(files_of, self.repo))
        try:
            resolved = await asyncio.to_thread(settings_at, self.repo, self.base.default_tip, self._runtime.layers)
        except RepoFileError as error:
            raise BrokenSettings(error) from error
        self.settings = resolved.settings
        state.branch = state.branch or _new_branch(storage.session)
        ours = self.our_tip = await self._find_our_tip(is_new_turn)
        await self._load_work()
        if self.work and state.fork_owner:  # The saved work builds on the fork, even after its PR has closed.
            self.base = replace(self.base, fork_owner=state.fork_owner)
        state.fork_owner = self.base.fork_owner
        if is_new_turn:
            self._report_new_commits(ours)
        if not self.work and (is_new_turn or not await asyncio.to_thread(self._fetch, state.start)):
            tip = ours or self.base.tip
            if state.start not in ("", tip):
                state.news.append(f"The checkout has moved on to {tip[:10]}, the newest commit on the forge.")
            state.start, state.pushed = tip, ours

    async def adopt(self, path: Path, earlier: Sequence[Bundle]) -> DiffChanged | None:
        """Make a bundle from the sandbox, which builds on `earlier`, the session's work. A bad one changes nothing."""
        before, start = await asyncio.to_thread(self.tree, self.files), self._state.start
        bundle = await asyncio.to_thread(self._unbundle, path)
        work = bundle.work
        await asyncio.to_thread(self._check, [each.work for each in (*earlier, bundle)])
        is_untouched = work.parents == (start,) and work.tree == await asyncio.to_thread(self.tree, start)
        return await self._set_work(() if is_untouched and not work.tips else (*earlier, bundle), before)

    def _check(self, saves: Sequence[BundledWork]) -> None:
        work, start, hide = saves[-1], self._state.start, self.hidden_file_matcher()
        check_new_files(self.repo, self.files_of, saves, start, hide, self._checked_commits)
        check_hidden_files(self.repo, self.files_of, work.files, [start, *work.bases], hide)
        self.check_merge(work, must_follow_start=False)

    def check_merge(self, work: BundledWork, *, must_follow_start: bool) -> None:
        """Refuses work whose hidden files differ from a merge of the commits that it builds on.

        Work that has left its start commit may have left that commit's changes too, as after a checkout, or kept them,
        as after a rebase. Either passes, unless it `must_follow_start` because it will be pushed on top of that commit.
        """
        hide, sides = self.hidden_file_matcher(), work.bases_of_files()
        check = partial(check_merge, self.repo, work.files, hide=hide, merge_base=self._merge_base)
        if not (must_follow_start or self._state.start in sides):
            with suppress(BadBundle):
                return check(sides)
        return check(sides | {self._state.start})

    def _find_merge_base(self, one: str, other: str) -> str:
        if base := self.cache.merge_base(self.remote, one, other):
            return base
        raise BadBundle(
            f"{one[:10]} and {other[:10]} differ in hidden files, and no commit that they share could be fetched. "
            "Undo the merge or rebase."
        )

    async def restart_from(self, start: str) -> None:
        """Drop the work, which has been delivered, and continue from the commit `start`."""
        self._state.start = start
        await self._set_work((), "")

    async def restart_from_push(self, tip: str) -> None:
        self._state.pushed = tip
        await self.restart_from(tip)

    def hidden_file_matcher(self) -> Callable[[str], bool]:
        """Match the files that the agent may not see, except any that its saved work has already edited."""
        hide, work, start = withheld(self.settings.ignore), self.work, self._state.start
        edited = self._own_paths() & self.files_of(start).keys() if work else set()
        return lambda path: hide(path) and path not in edited

    def hidden_files(self, tips: Sequence[str]) -> HiddenFiles:
        return HiddenFiles(self.repo, tips, self.hidden_file_matcher(), self._fetch)

    async def hidden_in_other(self, repo: RepoRef) -> HiddenFiles:
        """The hidden files of one of `token_repositories`, by the settings on its own default branch."""
        cache, remote = CachedRepo(self._folder, repo, self._runtime.layers.operator), await self._forge.remote(repo)
        tip = await asyncio.to_thread(cache.fetch_branch, remote, None)
        resolved = await asyncio.to_thread(settings_at, cache.repo, tip, self._runtime.layers)
        return HiddenFiles(cache.repo, [tip], withheld(resolved.settings.ignore), partial(cache.recover, remote))

    def _own_paths(self) -> set[str]:
        trusted = [self._state.start, *(self.work.bases if self.work else ())]
        return changed_paths(self.files_of, self.files, trusted)

    def _unseen(self, paths: set[str], since: str) -> set[str]:
        """Those of the paths whose diff from `since` would show a hidden file that the agent did not write."""
        hidden = set(filter(withheld(self.settings.ignore), paths))
        if hidden:
            hide, before = self.hidden_file_matcher(), self.files_of(since)
            hidden -= {path for path in hidden & self._own_paths() if not (path in before and hide(path))}
        return hidden

    def _shown_diff(self, paths: set[str]) -> str:
        """The session's whole diff, without other people's changes to hidden files."""
        since = self.fork_point()
        hidden = self._unseen(paths, since)
        paths -= hidden
        wanted = set(paths)
        for _ in range(_MAX_DIFF_TRIES):  # If the diff is too long, leave out large files and try again.
            only = sorted(wanted)[:_MAX_PATHS_DIFFED] if hidden or wanted != paths else ()
            patch = self.patch(since, self.files, *only) if wanted else ""
            is_cut = len(patch.encode()) >= MAX_DIFF_BYTES
            if not (is_cut and (large := paths_longer_than(patch, _LARGE_FILE_BYTES) & wanted)):
                break
            wanted -= large
        return naming_every_file(patch, sorted(paths), is_cut=is_cut)

    def new_bundle_path(self) -> Path:
        return self._folder / f"{secrets.token_hex(8)}.bundle"

    def tree(self, commit: str) -> str:
        if self.work and commit == self.work.files:
            return self.work.tree
        return self.repo.trees.top(commit)

    def fork_point(self) -> str:
        """Looked up again only when the agent commits, since `files` lies directly on its parents."""
        heads = (self.base.tip, *(self.work.parents if self.work else [self.files]))
        if heads not in self._fork_points:
            self._fork_points[heads] = self.repo.merge_base(*heads)
        return self._fork_points[heads] or self._state.start

    def has_unpushed_changes(self) -> bool:
        return self.tree(self.files) != self.tree(self._state.start)

    def patch(self, since: str, until: str, *paths: str) -> str:
        arguments = ("--literal-pathspecs", "diff-tree", "-r", "--patch", "--find-renames", since, until, "--", *paths)
        return decode(self.repo.run_up_to(MAX_DIFF_BYTES, *arguments)[0])

    def without_hidden(self, patch: str, since: str) -> str:
        """For a comment: a merge can bring hidden files into a patch of the work."""
        sections = re.split(r"(?m)^(?=diff --git )", patch)
        names = [{path for file, _ in split_patch(each) for path in (file.path, file.old_path)} for each in sections]
        hidden = self._unseen(set[str]().union(*names), since)
        return "".join(section for section, its in zip(sections, names, strict=True) if not its & hidden)

    def paths(self) -> list[str]:
        listing = self.repo.attempt("diff-tree", "-r", "-z", "--name-only", self.fork_point(), self.files, timeout=60)
        return decode(listing.stdout).split("\0")[:-1]

    def change(self, base: str, head: str) -> Change:
        return read_change(
            self.repo, Revisions(base, head, self.base.tip), Description(), IgnoreRules(self.settings.ignore)
        )

    def _report_new_commits(self, our_tip: str | None) -> None:
        """Tell the agent of new commits on the forge that its checkout will lack."""
        state, base = self._state, self.base
        if (self.work or our_tip) and state.base_tip != base.tip:
            state.news.append(f"{base.branch} has moved on to {base.tip[:12]}. Your branch does not have that.")
        state.base_tip = base.tip
        if self.work and our_tip and our_tip != state.pushed:
            pull = f"git pull --no-rebase origin {state.branch}"
            state.news.append(f"Someone has pushed to {state.branch}. Run `{pull}`.")

    async def _set_work(self, bundles: Sequence[Bundle], tree_before: str) -> DiffChanged | None:
        replaced, self.bundles = [each for each in self.bundles if each not in bundles], bundles

        def describe() -> tuple[SavedFiles, DiffChanged | None]:
            for bundle in replaced:
                bundle.path.unlink()
            paths, is_same = self.paths(), self.tree(self.files) == tree_before
            is_secret = bool(bundles) and may_hold_a_secret(self.repo, bundles[-1], self._secret_in_file)
            files = SavedFiles([bundle.path for bundle in bundles], self._shown_diff(set(paths)), is_secret)
            return files, None if is_same else DiffChanged(tuple(paths[:_MAX_PATHS_LOGGED]))

        files, changed = await asyncio.to_thread(describe)
        self._storage.stage(files)
        return changed

    async def _find_base(self, session: Session) -> MergeTarget:
        if session.topic and session.topic.is_pull:
            pull = await self._forge.pull(session.topic.pull)
            fetched = await asyncio.to_thread(self.cache.fetch_pull, pull, await self._forge.source(pull))
            if pull.is_open:
                tip, revisions = fetched.revisions.head, fetched.revisions
                return MergeTarget(
                    branch=pull.head_branch,
                    tip=tip,
                    default_tip=fetched.default_tip,
                    pull=pull,
                    revisions=revisions,
                    fork_owner=pull.author.login if pull.from_fork else None,
                )
        return await asyncio.to_thread(self._branch_base, session.start_branch)

    def _branch_base(self, branch: str) -> MergeTarget:
        empty_repo = Repo.create(self._folder / "empty")  # The cache may not exist yet.
        default = push.default_branch(empty_repo, self.remote)
        default_tip = self.cache.fetch_branch(self.remote, default)
        if branch in ("", default) or not push.branch_tip(empty_repo, self.remote, branch):
            return MergeTarget(branch=default, tip=default_tip, default_tip=default_tip)
        return MergeTarget(branch=branch, tip=self.cache.fetch_branch(self.remote, branch), default_tip=default_tip)

    async def _find_our_tip(self, is_new_turn: bool) -> str | None:
        """The tip of the session's branch on the forge. Once its pull request has closed, start a new branch."""
        storage, state = self._storage, self._state
        if state.pushed is None:
            return None
        if is_new_turn and storage.session.pull and not (await self._forge.pull(storage.session.pull.pull)).is_open:
            state.branch, state.pushed = _new_branch(storage.session), None
            state.news.append("Your pull request is closed or merged. Further work needs a new one.")
            await storage.save(pull=None)
            return None
        remote = (await self._forge.push_target(storage.session.repo)).remote
        return await asyncio.to_thread(self.fetch_tip, remote, state.branch)

    def fetch_tip(self, remote: Remote, branch: str) -> str | None:
        tip = push.branch_tip(self.repo, remote, branch)
        return tip and (self.cache.repo.commit(tip) or self.cache.fetch_branch(remote, branch))

    async def _load_work(self) -> None:
        storage = self._storage
        if not (paths := await storage.load_work(self._folder)):
            return
        try:
            if not await asyncio.to_thread(self._fetch, self._state.start):
                raise BadBundle(f"The forge no longer has commit {self._state.start[:10]}.")
            self.bundles = [await asyncio.to_thread(self._unbundle, path, is_stored=True) for path in paths]
        except BadBundle as error:
            # If the forge is down, this raises, so that an outage does not discard the saved work.
            await asyncio.to_thread(push.default_branch, self.repo, self.remote)
            self.lost_patch = await storage.load_diff()
            self._state.news.append("Your earlier work could not be restored. Its diff is in ~/earlier.patch.")
            await storage.log(SessionNotice(f"{error} The work goes on from its saved diff.", is_problem=True))

    def _unbundle(self, path: Path, *, is_stored: bool = False) -> Bundle:
        return Bundle(path, unbundle(self.repo, path, self._fetch, is_stored=is_stored))

    def _fetch(self, commit: str) -> bool:
        if commit not in self._fetched and self.cache.recover(self.remote, commit):
            self._fetched.add(commit)
        return commit in self._fetched


def _new_branch(session: Session) -> str:
    words = re.findall(r"[a-z0-9]+", session.title.lower())[:5]
    number = [str(session.topic.number)] if session.topic else []
    return SESSION_BRANCHES + "-".join([*number, *(word[:20] for word in words), secrets.token_hex(3)])
