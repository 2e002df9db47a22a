"""What earlier reviews of a work tree left behind, kept in the data folder as a pull request keeps it in markers.

Each branch has a folder. It holds the dismissed findings, and one file for each set of settings and model.
"""

import hashlib
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nitless import __version__
from nitless.context.conventions.discovery import is_rule_file
from nitless.core.change import Description, Revisions
from nitless.core.context import RuleFile
from nitless.core.errors import GitError, UsageError
from nitless.core.files import write_atomically
from nitless.core.finding import Finding, by_severity
from nitless.core.history import PostedFinding, ReviewedPatch, ReviewHistory
from nitless.core.ignore import IgnoreRules, is_within
from nitless.core.report import Report
from nitless.core.text import clip, decode
from nitless.git.diff import read_change
from nitless.git.local import Clone
from nitless.git.repo import MAX_FILE_BYTES
from nitless.review.engine.prompt import prompt_text
from nitless.review.engine.verification import needs_verifying
from nitless.review.findings.incremental import patch_id
from nitless.review.input import LocalWork, ReviewInput

T = TypeVar("T")

log = logging.getLogger(__name__)

MAX_STATES = 200
MAX_PACK_BYTES = 16 * 2**20
_MAX_LIMITED_REVIEWS = 4
_DISMISSED = "dismissed.json"


class _Reviewed(Struct, frozen=True):
    paths: tuple[str, ...]  # Empty for the whole change.
    patch: ReviewedPatch


class _State(Struct, frozen=True):
    revisions: Revisions  # Of the last run.
    changed: frozenset[str]
    rule_files: tuple[RuleFile, ...]
    findings: tuple[PostedFinding, ...]  # The open ones.
    verified: frozenset[str]  # The fingerprints of the findings that went through verification.
    reviewed: tuple[_Reviewed, ...]  # The oldest first.
    pack: bytes  # The git objects of the snapshots, which the user's repository does not have.


class LocalHistory:
    """The stored reviews of one branch by one `reviewer`, which is any value that identifies the model."""

    def __init__(self, data_folder: Path, review: ReviewInput, work: LocalWork, reviewer: object) -> None:
        self._review, self._folder = review, _branch_folder(data_folder, work)
        key = (__version__, prompt_text("system"), replace(review.settings, fail_on=None), work.staged, reviewer)
        self._file = self._folder / f"review-{_digest(msgspec.json.encode(key))}.json"
        self._dismissed = _dismissed(self._folder)
        self._state = self._usable_state()
        self.elsewhere: list[PostedFinding] = []  # Open, but outside the paths of this review.

    @property
    def rule_files(self) -> tuple[RuleFile, ...]:
        """The rule files that the earlier reviews were given."""
        return self._state.rule_files if self._state else ()

    def load(self, *, afresh: bool) -> ReviewHistory:
        """The history for this review. With `afresh`, it holds only the dismissed findings."""
        state = self._state
        dismissed = {posted.finding.fingerprint for posted in self._dismissed}
        found = [each for each in state.findings if each.finding.fingerprint not in dismissed] if state else []
        self.elsewhere = [posted for posted in found if not self._covers(posted.finding)]
        if afresh or state is None:
            return ReviewHistory(self._dismissed)
        within = [posted for posted in found if self._covers(posted.finding)]
        if any(self._lacks_second_look(posted.finding, state) for posted in within):
            return ReviewHistory(self._dismissed)
        return ReviewHistory((*within, *self._dismissed), self._last_reviewed(state, has_findings=bool(within)))

    def save(self, report: Report, history: ReviewHistory) -> None:
        """`history` is what the review was given."""
        review, old = self._review, self._state
        found = [finding for finding in report.open_findings if not finding.is_whole_check]
        posted = (*self.elsewhere, *(PostedFinding(each, shown=each not in report.withheld) for each in found))
        checked = () if report.unverified else report.findings + report.withheld
        verified = {finding.fingerprint for finding in checked if needs_verifying(finding, review.settings)}
        # A fresh start drops the earlier findings. If it did not read everything, forget the earlier patches too, so
        # that the next review does.
        may_keep = history.reviewed or report.patch
        reviewed = self._with_this_review(old.reviewed if old and may_keep else (), report)
        changed = {*(file.path for file in review.change.files), *(old.changed if old else ())}
        try:
            state = _State(
                revisions=review.change.revisions,
                changed=frozenset(changed),
                rule_files=tuple({file.path: file for file in (*self.rule_files, *report.rule_files)}.values()),
                findings=tuple({each.finding.fingerprint: each for each in posted}.values()),
                verified=frozenset(verified) | (old.verified if old else frozenset()),
                reviewed=reviewed,
                pack=self._pack(each.patch.head for each in reviewed),
            )
            _write(self._file, state)
            _prune(self._folder.parent)
        except (OSError, GitError) as error:
            log.warning("The review could not be saved, so the next one will read these changes again: %s", error)

    def _usable_state(self) -> _State | None:
        """None if the rules have changed, or if the earlier work has become part of the base."""
        review, state = self._review, _read(self._file, _State)
        if state is None:
            return None
        then, now = state.revisions, review.change.revisions
        try:
            review.repo.run("index-pack", "--stdin", stdin=state.pack)
            edited, landed = self._differing(then.rules, now.rules), self._differing(then.base, now.base)
        except GitError:
            return None
        rules = {review.settings.conventions_file, *(file.path for file in state.rule_files)}
        if landed & state.changed or any(path in rules or is_rule_file(path) for path in edited):
            return None
        findings = (  # Drop the fixes for files that were edited since: they no longer fit.
            replace(each, finding=replace(each.finding, replacement=None)) if each.finding.file in edited else each
            for each in state.findings
        )
        return replace(state, findings=tuple(findings))

    def _differing(self, old: str, new: str) -> set[str]:
        listing = b"" if old == new else self._review.repo.run("diff-tree", "-r", "-z", "--name-only", old, new)
        return set(decode(listing).split("\0")[:-1])

    def _covers(self, finding: Finding) -> bool:
        return is_within((finding.cause or finding).file, self._review.paths)

    def _lacks_second_look(self, finding: Finding, state: _State) -> bool:
        """Whether a stored finding needs verification and never had it, as when a stricter `fail_on` makes it block.

        An outside agent's findings are never verified.
        """
        is_ours = not self._review.has_outside_agent
        return is_ours and needs_verifying(finding, self._review.settings) and finding.fingerprint not in state.verified

    def _last_reviewed(self, state: _State, *, has_findings: bool) -> ReviewedPatch | None:
        review = self._review
        last = next((each for each in reversed(state.reviewed) if each.paths in ((), review.paths)), None)
        if last is None:
            return None
        patch, now = last.patch, review.change.revisions
        if last.paths != review.paths:
            revisions, ignored = Revisions(patch.base, patch.head, now.rules), IgnoreRules(review.settings.ignore)
            try:
                old = read_change(review.repo, revisions, Description(), ignored, paths=review.paths)
            except GitError:
                return None
            patch = replace(patch, patch=patch_id(old))
        # If the work tree is back at the last fully read state, a partial or limited review ran in between. Its
        # findings must be judged again, so everything is read.
        is_undone = patch.head == now.head != state.revisions.head
        return None if is_undone and has_findings else patch

    def _with_this_review(self, earlier: Sequence[_Reviewed], report: Report) -> tuple[_Reviewed, ...]:
        paths, now = self._review.paths, self._review.change.revisions
        if not report.patch:
            return tuple(earlier)
        this = _Reviewed(paths, ReviewedPatch(now.base, now.head, report.patch, report.summary, report.unsure))
        if not paths:
            return (this,)
        limited = [*(each for each in earlier if each.paths and each.paths != paths), this]
        return (*(each for each in earlier if not each.paths), *limited[-_MAX_LIMITED_REVIEWS:])

    def _pack(self, heads: Iterable[str]) -> bytes:
        """The snapshots as a git pack.

        If too large, it holds only their trees, and the next review reads everything.
        """
        now = self._review.change.revisions
        wanted = "".join(f"{name}\n" for name in (*heads, now.head, now.rules, f"^{now.base}^{{tree}}")).encode()
        arguments = ("pack-objects", "--revs", "--stdout", "--quiet", "--missing=allow-any")
        pack = self._review.repo.run(*arguments, f"--filter=blob:limit={MAX_FILE_BYTES}", stdin=wanted)
        if len(pack) <= MAX_PACK_BYTES:
            return pack
        return self._review.repo.run(*arguments, "--filter=blob:none", stdin=wanted)


def open_findings(data_folder: Path, clone: Clone) -> tuple[list[Finding], list[Finding]]:
    """The findings that the branch's last review left open, and those that only reviews with other settings did.

    No review has looked at the second kind since, so they may be fixed.
    """
    folder = _branch_folder(data_folder, LocalWork(clone.top, clone.branch()))
    files = sorted(folder.glob("review-*.json"), key=os.path.getmtime)
    states = [state for file in files if (state := _read(file, _State))]
    found = {posted.finding.fingerprint: posted.finding for state in states for posted in state.findings}
    for posted in _dismissed(folder):
        found.pop(posted.finding.fingerprint, None)
    last = [found.pop(each.finding.fingerprint, None) for state in states[-1:] for each in state.findings]
    return by_severity(filter(None, last)), by_severity(found.values())


def dismiss(
    data_folder: Path, clone: Clone, ids: Sequence[str], reason: str = "", *, undo: bool = False
) -> list[Finding]:
    """Dismiss findings on the clone's branch, by short id or fingerprint. Returns them."""
    if not clone.has_work_tree:
        raise UsageError("This repository has no work tree, so it has no local findings.")
    folder = _branch_folder(data_folder, LocalWork(clone.top, clone.branch()))
    dismissed = {posted.finding.fingerprint: posted for posted in _dismissed(folder)}
    last, earlier = ([], []) if undo else open_findings(data_folder, clone)
    known = [*(posted.finding for posted in dismissed.values()), *last, *earlier]
    chosen = [_named(name, known) for name in ids]
    for finding in chosen:
        dismissed[finding.fingerprint] = PostedFinding(finding, "dismissed", why_dismissed=clip(reason, 300))
        if undo:
            del dismissed[finding.fingerprint]
    _write(folder / _DISMISSED, tuple(dismissed.values()))
    if undo:  # Later reviews left the dismissed finding out, so the next review must start afresh.
        for file in folder.glob("review-*.json"):
            file.unlink()
    return chosen


def _named(name: str, findings: Sequence[Finding]) -> Finding:
    for finding in findings:
        if name.strip().lower() in (finding.short_id, finding.fingerprint):
            return finding
    hint = f"The ids are {clip(', '.join(f.short_id for f in findings), 300)}." if findings else "Run nitless review."
    raise UsageError(f"No such finding on this branch has the id {clip(name, 40)!r}. {hint}")


def _branch_folder(data_folder: Path, work: LocalWork) -> Path:
    return data_folder / "branches" / _digest(os.fsencode(f"{work.top}\0{work.branch}"))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _dismissed(folder: Path) -> tuple[PostedFinding, ...]:
    return _read(folder / _DISMISSED, tuple[PostedFinding, ...]) or ()


def _read(file: Path, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=shape)
    except (OSError, msgspec.MsgspecError):
        return None


def _write(file: Path, value: object) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(file, msgspec.json.encode(value), mode=0o600)


def _prune(branches: Path) -> None:
    for old in sorted(branches.glob("*/review-*.json"), key=os.path.getmtime)[:-MAX_STATES]:
        old.unlink(missing_ok=True)
