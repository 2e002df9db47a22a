"""Build the `ReviewInput` for two commits or a work tree: read the diff and the settings that apply."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from nitless.config.layers import REPO_FILE, RepoFileError, SettingsLayers
from nitless.context.conventions.discovery import is_rule_file
from nitless.core.change import Change, Description, FileOutcome, Revisions
from nitless.core.errors import UsageError
from nitless.core.ignore import IgnoreRules, is_within
from nitless.core.secrets import is_secret_file
from nitless.core.text import decode, estimate_tokens
from nitless.git.content import IN_LFS
from nitless.git.diff import read_change
from nitless.git.file_kinds import is_binary_name
from nitless.git.local import Clone
from nitless.git.repo import Repo
from nitless.review.input import LocalWork, ReviewInput
from nitless.review.repo_settings import BrokenSettings, problems_at, settings_at, settings_for_repair

FILTERED = "a git filter may encrypt it; stage it with that filter set up"
_NEWLY_IGNORED = "only this change lists it under `ignore`; merge that setting first"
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
    change = read_change(
        repo,
        revisions,
        description,
        IgnoreRules(settings.ignore),
        evidence=revisions.base if strict else config,  # Uncommitted edits cannot mark files as generated.
        max_lines=settings.max_diff_lines,
        paths=paths,
    )
    settings = replace(settings, ignore=(*settings.ignore, *_renamed_secret_files(change)))
    if not strict and any(file.path == REPO_FILE for file in change.files):
        notices += (f"Once this change is merged: {problem}" for problem in problems_at(repo, revisions.head, layers))
    notices += _costly_files(change)
    return ReviewInput(repo=repo, change=change, settings=settings, notices=tuple(notices), paths=paths)


def _renamed_secret_files(change: Change) -> Iterator[str]:
    """Patterns for their new names. Like any secret file, each is read only in the diff, with its values masked."""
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
        within = _known_paths(clone, paths, start, last)
        return read_target(
            clone.repo, Revisions(start, last, tip), clone.describe(start, last), layers, tip, paths=within
        )
    last = clone.find("HEAD") or clone.empty_commit()
    is_alone = staged or not clone.find("HEAD")
    target = clone.commit(base or clone.default_branch()) if base or not is_alone else None
    start = clone.merge_base(target, last, *clone.being_merged()) if target else last
    clone.download_missing(start, last)
    untracked = clone.untracked()
    new_code = () if staged else tuple(filter(clone.is_source_file, untracked))
    work = clone.snapshot(staged=staged, also=new_code)
    conventions = Path(layers.operator.conventions_file).name
    own_rules = tuple(path for path in untracked if is_rule_file(path) or Path(path).name == conventions)
    rules = clone.snapshot(staged=staged, also=new_code + own_rules) if own_rules else work
    within = _known_paths(clone, paths, start, work)
    review = read_target(
        clone.repo, Revisions(start, work, rules), clone.describe(start, last), layers, rules, strict=True, paths=within
    )
    review = replace(review, work=LocalWork(clone.top, clone.branch(), staged))
    if not (base or staged or review.change.files or review.change.left_out):
        review = replace(review, notices=(*review.notices, "To review the last commit, pass --base HEAD~1."))
    filtered = {path: name for path, name in clone.filtered.items() if is_within(path, within)}
    review = _with_skipped(review, [path for path in untracked if is_within(path, within)], filtered)
    return _held_to_base(review, target, layers) if target and layers.operator.fail_on else review


def _held_to_base(review: ReviewInput, base: str, layers: SettingsLayers) -> ReviewInput:
    """A branch must not pass the operator's `fail_on` by hiding its own code or turning the model off."""
    try:
        trusted = settings_at(review.repo, base, layers).settings
    except RepoFileError:  # The work tree may hold its repair.
        trusted = layers.operator
    settings, notices = replace(review.settings, exclude_paths=trusted.exclude_paths), review.notices
    if settings.wants_no_model and not trusted.wants_no_model:
        settings = replace(settings, model=trusted.model)
        notices += (f'{REPO_FILE}: model = "none" was ignored, because with `fail_on` it must come from the base.',)
    ignored = IgnoreRules(trusted.ignore)
    left_out = tuple(
        FileOutcome(file.path, "failed", _NEWLY_IGNORED)
        if file.reason == "ignored" and ignored.reason(file.path) != "ignored"
        else file
        for file in review.change.left_out
    )
    return replace(review, settings=settings, notices=notices, change=replace(review.change, left_out=left_out))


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


def _with_skipped(review: ReviewInput, untracked: list[str], filtered: dict[str, str]) -> ReviewInput:
    change = review.change
    known = {file.path for file in change.files} | {file.path for file in change.left_out}
    ignored = IgnoreRules(review.settings.ignore)
    outcomes = {path: FileOutcome(path, "skipped", "untracked") for path in untracked[:_MAX_UNTRACKED_LISTED]}
    outcomes |= {path: _filtered_outcome(path, name, ignored) for path, name in filtered.items()}
    named = (replace(file, path=decode(os.fsencode(path))) for path, file in outcomes.items())  # Not all are UTF-8.
    listed = [file for file in named if file.path not in known]
    notices = review.notices
    if len(untracked) > _MAX_UNTRACKED_LISTED:
        notices += (f"{len(untracked) - _MAX_UNTRACKED_LISTED:,} more untracked files are skipped and not listed.",)
    return replace(review, change=replace(change, left_out=(*change.left_out, *listed)), notices=notices)


def _filtered_outcome(path: str, filter_name: str, ignored: IgnoreRules) -> FileOutcome:
    if ignored.reason(path) == "ignored":
        return FileOutcome(path, "skipped", "ignored")
    if filter_name == "lfs" and is_binary_name(path):
        return FileOutcome(path, "skipped", "binary")
    return FileOutcome(path, "failed", IN_LFS if filter_name == "lfs" else FILTERED)
