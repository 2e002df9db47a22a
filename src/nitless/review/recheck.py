"""Decide which earlier findings the model judges again, and add the code that it needs for that to the plan."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from nitless.analysis.languages.table import family_of
from nitless.core.change import Description, FileDiff, Revisions
from nitless.core.context import Excerpt, Part
from nitless.core.errors import GitError
from nitless.core.finding import CodeLocation, Finding, by_severity
from nitless.core.ignore import IgnoreRules, withheld
from nitless.core.text import clip, estimate_tokens
from nitless.git.diff import read_change
from nitless.review.engine.planning import RequestPlan
from nitless.review.engine.prompt import MAX_EARLIER
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.dedupe import match_earlier
from nitless.review.findings.dependencies import Dependencies, lines_around
from nitless.review.findings.incremental import PriorReviews
from nitless.review.input import ReviewInput

_MAX_FILES = 6  # For one finding.
_MAX_ROWS = 80
_MAX_WIDTH = 200
_LINES_EACH_WAY = 25
_MAX_MOVED_LINES = 200_000
_PROMPT_SHARE = 0.8  # The rest is left for look-ups.


def recheck(
    review: ReviewInput, code: ChangeCode, prior: PriorReviews, plan: RequestPlan, *, has_model: bool
) -> tuple[PriorReviews, RequestPlan]:
    """A finding is judged again if the author's patch has changed, or a file that the finding names or depends on."""
    active = [p for p in prior.posted if p.trusted and (p.state == "open" or p.only_resolved)]
    found_again = match_earlier(plan.context.findings, [posted.finding for posted in active]).values()
    active = [posted for posted in active if posted.finding not in found_again]
    unproven = _unproven_sites(review, [posted.finding for posted in active if posted.finding.source == "structure"])
    prior = replace(prior, proven_fixed=frozenset(name for name, sites in unproven.items() if not sites))
    active = [p for p in active if p.finding.source == "model" or unproven.get(p.finding.fingerprint)]
    active = [posted for posted in active if not prior.is_reverted(posted.finding, code)]
    if not active:
        return prior, plan

    is_withheld = withheld(review.settings.ignore, code.diffs)
    since = _ChangesSince(review, is_withheld)
    due: dict[Finding, list[Excerpt]] = {}
    affected = set()
    for posted in active:
        finding = posted.finding
        related, has_changed = since.related(Dependencies(finding, code))
        if has_changed or prior.touches(finding, code):
            affected.add(finding.fingerprint)
        if finding.fingerprint in affected or (posted.state == "open" and prior.pushed != ()):
            due[finding] = [*_own_code(finding, unproven.get(finding.fingerprint, ()), code, is_withheld), *related]
    prior = replace(prior, affected=frozenset(affected), target_blobs=tuple(sorted(since.target_blobs)))
    if not (due and has_model):
        return prior, plan
    asked = sorted(by_severity(due), key=lambda finding: finding.fingerprint not in affected)[:MAX_EARLIER]
    prior = replace(prior, asked=frozenset(finding.fingerprint for finding in asked))
    listed = [replace(posted, state="open") for posted in active if posted.finding.fingerprint in prior.asked]
    listed += [posted for posted in plan.background.earlier if posted.finding.fingerprint not in prior.asked]
    plan = replace(plan, background=replace(plan.background, earlier=listed))
    return prior, _with_excerpts(review, plan, {finding: due[finding] for finding in asked})


def _unproven_sites(review: ReviewInput, findings: Sequence[Finding]) -> dict[str, tuple[CodeLocation, ...]]:
    if not findings:
        return {}
    from nitless.analysis.findings.fix_evidence import unproven_sites  # Few reviews need it.

    return unproven_sites(review.repo, review.change, review.settings, findings)


class _ChangesSince:
    """The changes since the last review: at the head, by anyone, and on the target branch past the merge base."""

    def __init__(self, review: ReviewInput, is_withheld: Callable[[str], bool]) -> None:
        self._review, self._ignored, self._is_withheld = review, IgnoreRules(review.settings.ignore), is_withheld
        now, last = review.change.revisions, review.history.reviewed
        # A force-push may have lost the old head. Then compare the bases: the author's own edits are in `prior.push`.
        self._at_head = last and (self._between(last.head, now.head) or self._between(last.base, now.base))
        # For a work tree, `rules` is a snapshot of the work tree, not the tip of a target branch.
        is_target_ahead = now.rules != now.base and review.work is None
        self._on_target = self._between(now.base, now.rules) if is_target_ahead else None
        self._shown_before = last.target_blobs if last else ()
        self.target_blobs: set[str] = set()

    def related(self, dependencies: Dependencies) -> tuple[list[Excerpt], bool]:
        """The files to show with a finding, and whether any has changed since the last review."""
        excerpts: list[Excerpt] = []
        has_changed = False
        if changes := self._at_head:
            why = "changed since the last review"
            excerpts += (self._edits(file, why) for file in islice(dependencies.among(changes), _MAX_FILES))
            excerpts += self._unread(changes, dependencies, why)
            is_unknown = any(file.state == "failed" and family_of(file.path) for file in changes.change.left_out)
            has_changed = bool(excerpts) or is_unknown
        else:
            excerpts += self._named(dependencies)
            has_changed = self._review.history.reviewed is not None  # What changed is unknown.
        if ahead := self._on_target:
            why = "as on the target branch; the merge will bring this in"
            files = list(islice(dependencies.among(ahead), _MAX_FILES))
            unread = self._unread(ahead, dependencies, why)
            excerpts += (*(self._edits(file, why) for file in files), *unread)
            entries = self._review.repo.entries(ahead.change.revisions.head, [excerpt.path for excerpt in unread])
            blobs = [*(file.new_blob or file.old_blob or "" for file in files), *(e.blob for e in entries.values())]
            short = {blob[:12] for blob in blobs}
            has_changed |= not short.issubset(self._shown_before)
            self.target_blobs |= short
        return excerpts, has_changed

    def _between(self, old: str, new: str) -> ChangeCode | None:
        review = self._review
        revisions = Revisions(old, new, review.change.revisions.rules)
        try:
            change = read_change(review.repo, revisions, Description(), self._ignored, max_lines=_MAX_MOVED_LINES)
        except GitError:
            return None
        return ChangeCode(review.repo, change)

    def _edits(self, file: FileDiff, why: str) -> Excerpt:
        if file.status == "deleted" or not file.hunks or any(map(self._is_withheld, (file.path, file.old_path))):
            return _existence_note(file.path, why, exists=file.status != "deleted")
        lines = (line for hunk in file.hunks for line in hunk.lines)
        rows = [f"{line.new or ''} {line.sign}{clip(line.text, _MAX_WIDTH)}" for line in islice(lines, _MAX_ROWS + 1)]
        return Excerpt("code", file.path, why, "\n".join([*rows[:_MAX_ROWS], *["…"] * len(rows[_MAX_ROWS:])]))

    def _unread(self, changes: ChangeCode, dependencies: Dependencies, why: str) -> list[Excerpt]:
        """Notes on whether the unread files that a finding names exist. Adding a binary may be the whole fix."""
        paths = (file.path for file in changes.change.left_out if not self._ignored(file.path))
        wanted = list(islice((p for p in paths if dependencies.names(p) or dependencies.describes(p)), _MAX_FILES))
        existing = self._review.repo.entries(changes.change.revisions.head, wanted)
        return [_existence_note(path, why, exists=path in existing) for path in wanted]

    def _named(self, dependencies: Dependencies) -> list[Excerpt]:
        """With nothing to compare the head to, the model is told which of the files that a finding names exist."""
        paths = filter(dependencies.names, self._review.repo.entries(self._review.change.revisions.head))
        wanted = islice((path for path in paths if not self._ignored(path)), _MAX_FILES)
        return [_existence_note(path, "named by an earlier finding", exists=True) for path in wanted]


def _existence_note(path: str, why: str, *, exists: bool) -> Excerpt:
    return Excerpt("code", path, why, "This file exists. Its content is not shown." if exists else "It was deleted.")


def _own_code(
    finding: Finding, unproven: Sequence[CodeLocation], code: ChangeCode, is_withheld: Callable[[str], bool]
) -> Iterator[Excerpt]:
    """The code at the finding, at its cause, and wherever else it may still hold."""
    sites = [CodeLocation(finding.file, finding.line, finding.side), finding.cause, *unproven[:_MAX_FILES]]
    for site in dict.fromkeys(filter(None, sites)):
        path = code.current_path(site.file)
        if is_withheld(path) or any(file.path == path for file in code.change.left_out):
            continue
        line = _new_line(code.diffs[path], site.line) if site.side == "old" and path in code.diffs else site.line
        first, last = lines_around(replace(finding, file=path, side="new", line=line, end_line=line), code)
        lines = code.masked_lines(path).lines
        numbers = range(max(first, line - _LINES_EACH_WAY), min(last, line + _LINES_EACH_WAY) + 1)
        if rows := [f"{number} {clip(lines[number], _MAX_WIDTH)}" for number in numbers if number in lines]:
            yield Excerpt("code", path, "the code of an earlier finding", "\n".join(rows))


def _new_line(file: FileDiff, old: int) -> int:
    return next((place for place, line in file.edits() if line.old == old), old)


def _with_excerpts(review: ReviewInput, plan: RequestPlan, wanted: dict[Finding, list[Excerpt]]) -> RequestPlan:
    """A finding's excerpts stay together: with the diff of its file if they fit there, else wherever they do."""
    room = int(review.model.prompt_room() * _PROMPT_SHARE) if review.model else sys.maxsize
    room = min(room - plan.tokens(review, Part(())), review.settings.context_budget_tokens)
    parts = list(plan.context.parts)
    for finding, excerpts in wanted.items():
        for index in sorted(range(len(parts)), key=lambda index: finding.file not in parts[index].changed_paths):
            joined = tuple(dict.fromkeys((*parts[index].excerpts, *excerpts)))
            if sum(estimate_tokens(excerpt.text) for excerpt in joined) <= room:
                parts[index] = replace(parts[index], excerpts=joined)
                break
        else:
            parts += [Part(tuple(dict.fromkeys(excerpts)))] if excerpts else []
    return replace(plan, context=replace(plan.context, parts=tuple(parts)))
