"""Build the `ReviewInput` for two commits or a work tree: read the diff and the settings that apply."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from nitless.config.layers import REPO_FILE, RepoFileError, SettingsLayers
from nitless.config.settings import Settings
from nitless.context.conventions.discovery import is_rule_file
from nitless.core.change import Change, Description, FileOutcome, Revisions
from nitless.core.errors import UsageError
from nitless.core.ignore import IgnoreRules, is_within
from nitless.core.secrets import is_secret_file
from nitless.core.text import decode, estimate_tokens
from nitless.git.content import IN_LFS
from nitless.git.diff import read_change
from nitless.git.file_kinds import is_binary_name
from nitless.git.listing import start_listing
from nitless.git.local import Clone
from nitless.git.repo import Repo
from nitless.git.untracked import UntrackedKind, untracked_kind
from nitless.review.input import LocalWork, ReviewInput
from nitless.review.repo_settings import BrokenSettings, problems_at, settings_at, settings_for_repair
from nitless.review.work_tree_gate import NOT_APPLIED, gate_settings, tightened, with_hidden_files_unread

FILTERED = "a git filter may encrypt it; stage it with that filter set up"
_NOT_ADDED = "it is untracked; `git add` it to have it read, or list it in .gitignore"
_NESTED = "it is a git repository of its own; add it as a submodule, or list it in .gitignore"
_MAX_UNTRACKED_LISTED = 1000
_COSTLY_TOKENS = 20_000


def read_target(
    repo: Repo,
    revisions: Revisions,
    description: Description,
    layers: SettingsLayers,
    config: str,
    *,
    strict: bool = False,
    paths: tuple[str, ...] = (),
) -> ReviewInput:
    """Settings come from the commit `config`. If `strict`, they are the user's own, so a mistake is bad usage."""
    try:
        resolved = settings_at(repo, config, layers)
        settings, notices = resolved.settings, list(resolved.refusals)
    except RepoFileError as error:
        if strict:
            raise
        if not (repair := settings_for_repair(repo, revisions, config, layers)):
            raise BrokenSettings(error) from error
        settings, notices = repair[0], [repair[1]]
    review = _read(repo, revisions, description, settings, revisions.base if strict else config, paths)
    if not strict and any(file.path == REPO_FILE for file in review.change.files):
        notices += (f"Once this change is merged: {problem}" for problem in problems_at(repo, revisions.head, layers))
    return replace(review, notices=(*notices, *review.notices))


def _read(
    repo: Repo, revisions: Revisions, about: Description, settings: Settings, evidence: str, paths: tuple[str, ...]
) -> ReviewInput:
    """Only the commit `evidence` can mark files as generated."""
    ignored, max_lines = IgnoreRules(settings.ignore), settings.max_diff_lines
    change = read_change(repo, revisions, about, ignored, evidence=evidence, max_lines=max_lines, paths=paths)
    settings = replace(settings, ignore=(*settings.ignore, *_renamed_secret_files(change)))
    return ReviewInput(repo=repo, change=change, settings=settings, notices=tuple(_costly_files(change)), paths=paths)


def _renamed_secret_files(change: Change) -> Iterator[str]:
    """`ignore` patterns for the new names of renamed secret files, so that they are still treated as secret files."""
    for file in change.files:
        if is_secret_file(file.old_path) and not is_secret_file(file.path):
            yield "/" + re.sub(r"[^\w/.-]", "?", file.path)


def _costly_files(change: Change) -> Iterator[str]:
    tokens = {
        file.path: sum(estimate_tokens(line.text) for line in file.changed_lines() if line.new)
        for file in change.files
        if file.is_low_priority
    }
    if (total := sum(tokens.values())) > _COSTLY_TOKENS:
        yield (
            f"Files that look generated or vendored, such as {max(tokens, key=tokens.__getitem__)}, take about "
            f"{total:,} tokens. To skip them, list them under `ignore`, or mark them `linguist-generated`."
        )


def local_target(
    clone: Clone,
    layers: SettingsLayers,
    base: str | None,
    head: str | None,
    *,
    staged: bool = False,
    paths: Sequence[str] = (),
) -> ReviewInput:
    """Two commits, or with no `head` the work in the clone's work tree. `paths` are as the user typed them."""
    if head or not clone.has_work_tree:
        if staged:
            raise UsageError("--staged needs a work tree and no --head. Leave one of them out.")
        tip, last = clone.commit(base or clone.default_branch()), clone.commit(head or "HEAD")
        start = clone.merge_base(tip, last)
        clone.download_missing(start, last)
        start_listing(clone.repo, last)  # Any earlier, and it would list a partial clone's changed files as missing.
        within = _known_paths(clone, paths, start, last)
        return read_target(
            clone.repo, Revisions(start, last, tip), clone.describe(start, last), layers, tip, paths=within
        )
    current = clone.find("HEAD")
    last, is_alone = current or clone.empty_commit(), staged or not current
    target = clone.commit(base or clone.default_branch()) if base or not is_alone else None
    start = clone.merge_base(target, last, *clone.being_merged()) if target else last
    clone.download_missing(start, last)
    untracked = clone.untracked()
    conventions = Path(layers.operator.conventions_file).name
    own_rules = tuple(path for path in untracked if is_rule_file(path) or Path(path).name == conventions)
    kinds = {} if staged else {path: untracked_kind(clone.top, path) for path in set(untracked) - set(own_rules)}
    new_code = tuple(path for path, kind in kinds.items() if kind == "code")
    work = clone.snapshot(staged=staged, also=new_code)
    start_listing(clone.repo, work)
    rules = clone.snapshot(staged=staged, also=new_code + own_rules) if own_rules else work
    within = _known_paths(clone, paths, start, work)

    own = settings_at(clone.repo, rules, layers)
    settings, notices = own.settings, own.refusals
    gate = gate_settings(clone.repo, target or last, layers) if current else None
    if gate:
        settings, rules = tightened(gate, own.settings), target or last
        notices += (NOT_APPLIED,) if replace(own.settings, ignore=settings.ignore) != settings else ()
    review = _read(clone.repo, Revisions(start, work, rules), clone.describe(start, last), settings, start, within)
    if not (base or staged or review.change.files or review.change.left_out):
        notices += ("To review the last commit, pass --base HEAD~1.",)
    review = replace(review, work=LocalWork(clone.top, clone.branch(), staged), notices=(*notices, *review.notices))
    filtered = {path: name for path, name in clone.filtered.items() if is_within(path, within)}
    others = {path: kinds.get(path) for path in untracked if is_within(path, within) and kinds.get(path) != "code"}
    review = _with_left_out(review, others, filtered)
    return with_hidden_files_unread(review, gate) if gate else review


def _known_paths(clone: Clone, names: Sequence[str], *commits: str) -> tuple[str, ...]:
    """A misspelt path must not pass as a review with nothing to read."""
    paths = {clone.path_from_top(name): name for name in names}
    known = {".", *(path for commit in commits for path in clone.repo.entries(commit, paths))}
    for path, name in paths.items():
        if path not in known:
            raise UsageError(
                f"{name!r} is neither a pull request's URL nor a path with code in this repository. "
                "For a branch, use --base or --head."
            )
    return () if "." in paths else tuple(sorted(paths))


def _with_left_out(
    review: ReviewInput, untracked: dict[str, UntrackedKind | None], filtered: dict[str, str]
) -> ReviewInput:
    change = review.change
    known = {file.path for file in change.files} | {file.path for file in change.left_out}
    ignored = IgnoreRules(review.settings.ignore)
    found = [_untracked_outcome(path, kind, ignored, review.settings) for path, kind in untracked.items()]
    unread_first = sorted(found, key=lambda file: file.state != "failed")
    outcomes = {file.path: file for file in unread_first[:_MAX_UNTRACKED_LISTED]}
    outcomes |= {path: _filtered_outcome(path, name, ignored) for path, name in filtered.items()}
    named = (replace(file, path=decode(os.fsencode(path))) for path, file in outcomes.items())  # Not all are UTF-8.
    listed = [file for file in named if file.path not in known]
    notices = review.notices
    if len(untracked) > _MAX_UNTRACKED_LISTED:
        notices += (f"{len(untracked) - _MAX_UNTRACKED_LISTED:,} more untracked files are skipped and not listed.",)
    return replace(review, change=replace(change, left_out=(*change.left_out, *listed)), notices=notices)


def _untracked_outcome(path: str, kind: UntrackedKind | None, ignored: IgnoreRules, settings: Settings) -> FileOutcome:
    """`kind` is None for a file that is no part of the change: a rule file, or any file in a staged review."""
    if kind in (None, "no text") or (kind == "personal" and not settings.fail_on):
        return FileOutcome(path, "skipped", "untracked")
    if ignored.reason(path) == "ignored":
        return FileOutcome(path, "skipped", "ignored")
    return FileOutcome(path, "failed", _NESTED if kind == "repository" else _NOT_ADDED)


def _filtered_outcome(path: str, filter_name: str, ignored: IgnoreRules) -> FileOutcome:
    if ignored.reason(path) == "ignored":
        return FileOutcome(path, "skipped", "ignored")
    if filter_name == "lfs" and is_binary_name(path):
        return FileOutcome(path, "skipped", "binary")
    return FileOutcome(path, "failed", IN_LFS if filter_name == "lfs" else FILTERED)
