"""Sort the candidates and earlier findings into new, still open, fixed and dropped."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.finding import Finding, FindingSource, by_severity, rank
from nitless.core.history import PostedFinding
from nitless.core.report import DroppedFinding
from nitless.review.engine.result import EngineResult
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.dedupe import match_earlier, merge_duplicates
from nitless.review.findings.incremental import PriorReviews
from nitless.review.findings.locate import with_cause, with_fingerprint
from nitless.review.findings.validate import drop

_UNUSABLE = ("malformed", "quote_not_found")


class FilteredFindings(Struct, kw_only=True):
    """A review's findings by outcome. `withheld` ones are valid but not posted, because of `max_findings`."""

    new: list[Finding] = []
    withheld: list[Finding] = []
    still_open: list[Finding] = []
    fixed: list[Finding] = []
    presumed_fixed: list[str] = []  # As in `Report`.
    dropped: list[DroppedFinding] = []
    unanswered: list[str] = []  # As in `Report`.
    unverified: list[str] = []  # Why verification did not cover some findings.


def filter_findings(
    result: EngineResult,
    prior: PriorReviews,
    code: ChangeCode,
    settings: Settings,
    complete_sources: Collection[FindingSource],
) -> FilteredFindings:
    """`new` comes most severe first. Only findings of `complete_sources` may be closed as fixed."""
    certain = [with_fingerprint(finding, code) for finding in result.context.findings]
    candidates, merged = merge_duplicates([*certain, *result.findings])
    filtered = FilteredFindings(dropped=[drop(finding, "duplicate") for finding in merged])
    repeats = _repeats(candidates, prior)
    for index, finding in enumerate(candidates):
        posted = repeats.get(index)
        if posted and posted.shown and posted.state == "dismissed" and posted.trusted:
            filtered.dropped.append(drop(finding, "dismissed"))
        elif posted and posted.shown:
            filtered.dropped.append(drop(finding, "already_posted"))
            filtered.still_open.append(_restated(finding, posted))
        elif reason := _drop_reason(finding, prior, code, settings, was_withheld=bool(posted)):
            filtered.dropped.append(drop(finding, reason))
        else:
            filtered.new.append(with_cause(finding, code.change.files, code) if finding.source == "model" else finding)
    filtered.new = by_severity(filtered.new)

    found_again = {posted.finding.fingerprint for posted in repeats.values()}
    for posted in prior.posted:
        finding = posted.finding
        if not posted.trusted or finding.fingerprint in found_again:
            continue
        is_open = posted.state == "open"
        may_close = (is_open or posted.only_resolved) and finding.source in complete_sources
        if may_close and _is_fixed(posted, result, prior, code):
            filtered.fixed.append(finding)
        elif may_close and _is_presumed_fixed(posted, result, prior, code):
            filtered.fixed.append(finding)
            filtered.presumed_fixed.append(finding.fingerprint)
        elif is_open:
            (filtered.still_open if posted.shown else filtered.withheld).append(finding)
            if "model" in complete_sources and finding.fingerprint in prior.asked & prior.affected:
                filtered.unanswered.append(finding.fingerprint)
    return filtered


def apply_max_findings(
    filtered: FilteredFindings, prior: PriorReviews, limit: int | None, complete_sources: Collection[FindingSource]
) -> FilteredFindings:
    """Withhold the new findings past `limit`, which is the `max_findings` setting."""
    fresh = _with_unique_fingerprints(filtered.new, prior)
    shown = fresh[:limit]
    surplus = fresh[len(shown) :]
    waiting = by_severity([*filtered.withheld, *surplus])
    if "model" in complete_sources:
        # As shown findings close, withheld ones take their place, so that a hidden finding does not go on blocking.
        room = len(waiting) if limit is None else max(limit - len(shown) - len(filtered.still_open), 0)
        shown, waiting = shown + waiting[:room], waiting[room:]
    dropped = [*filtered.dropped, *(drop(finding, "max_findings") for finding in surplus)]
    return replace(filtered, new=shown, withheld=waiting, dropped=dropped)


def _repeats(candidates: Sequence[Finding], prior: PriorReviews) -> dict[int, PostedFinding]:
    by_fingerprint = {posted.finding.fingerprint: posted for posted in prior.posted}
    dismissed = {fingerprint for fingerprint, posted in by_fingerprint.items() if posted.state == "dismissed"}
    pairs = match_earlier(candidates, [posted.finding for posted in by_fingerprint.values()], dismissed)
    return {index: by_fingerprint[finding.fingerprint] for index, finding in pairs.items()}


def _restated(finding: Finding, posted: PostedFinding) -> Finding:
    """The posted finding at its new location. From a marker with a bad signature, only the fingerprint is used."""
    if not posted.trusted:
        return replace(finding, fingerprint=posted.finding.fingerprint)
    moved = replace(posted.finding, file=finding.file, line=finding.line, end_line=finding.end_line)
    return replace(moved, quote=finding.quote, sites=finding.sites, replacement=finding.replacement)


def _drop_reason(
    finding: Finding, prior: PriorReviews, code: ChangeCode, settings: Settings, *, was_withheld: bool
) -> str | None:
    if rank(finding.severity) < rank(settings.severity_threshold):
        return "severity_threshold"
    if rank(finding.confidence) < rank(settings.min_confidence):
        return "min_confidence"
    if prior.pushed is None or finding.source != "model" or was_withheld or prior.is_edited(finding, code):
        return None
    return None if with_cause(finding, prior.pushed, code).cause else "untouched_code"


def _is_fixed(posted: PostedFinding, result: EngineResult, prior: PriorReviews, code: ChangeCode) -> bool:
    """Only evidence closes a finding. Not being reported again is no evidence."""
    finding, fingerprint = posted.finding, posted.finding.fingerprint
    if fingerprint in prior.proven_fixed or prior.is_reverted(finding, code):
        return True
    if _must_stay(finding, result, code):
        return False
    if finding.source == "secret":  # The scan read every added line and did not find it.
        return True
    if fingerprint not in prior.asked or finding.file not in result.seen:
        return False
    if fingerprint in result.fixed:
        return True
    may_be_repeated = any(each.reason in _UNUSABLE and each.file in ("", finding.file) for each in result.dropped)
    return finding.source == "model" and prior.is_rewritten(finding, code) and not may_be_repeated


def _is_presumed_fixed(posted: PostedFinding, result: EngineResult, prior: PriorReviews, code: ChangeCode) -> bool:
    """A thread resolved along with an edit counts as fixed. As a dismissal, it would hide the bug if that came back."""
    return posted.only_resolved and prior.touches(posted.finding, code) and not _must_stay(posted.finding, result, code)


def _must_stay(finding: Finding, result: EngineResult, code: ChangeCode) -> bool:
    return finding.fingerprint in result.upheld or any(file.path == finding.file for file in code.change.left_out)


def _with_unique_fingerprints(findings: list[Finding], prior: PriorReviews) -> list[Finding]:
    """Gives findings that share a fingerprint a suffix made from their line and title.

    A counter would not do: it would change if a later run found only one of them.
    """
    taken = {posted.finding.fingerprint for posted in prior.posted}
    uses = Counter(finding.fingerprint for finding in findings)
    taken |= {fingerprint for fingerprint, number in uses.items() if number > 1}
    named = []
    for finding in findings:
        fingerprint = finding.fingerprint
        while fingerprint in taken:
            suffix = hashlib.sha256(f"{fingerprint} {finding.line} {finding.title!a}".encode()).hexdigest()[:6]
            fingerprint = f"{finding.fingerprint}-{suffix}"
        taken.add(fingerprint)
        named.append(replace(finding, fingerprint=fingerprint, repeats=None))
    return named
