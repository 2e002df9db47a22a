"""From candidates to what is said: what is new, what still stands, and what a push has fixed."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.finding import Finding, FindingSource, by_severity, rank
from nitless.core.history import PostedFinding
from nitless.core.report import DroppedFinding
from nitless.review.change_code import ChangeCode
from nitless.review.engine.result import EngineResult
from nitless.review.findings.dedupe import match_earlier, merge_duplicates
from nitless.review.findings.incremental import PriorReviews
from nitless.review.findings.locate import with_cause, with_fingerprint
from nitless.review.findings.validate import drop

_UNUSABLE = ("malformed", "quote_not_found")


class FilteredFindings(Struct, kw_only=True):
    new: list[Finding] = []
    withheld: list[Finding] = []
    still_open: list[Finding] = []
    fixed: list[Finding] = []
    dropped: list[DroppedFinding] = []
    unanswered: int = 0  # Open findings whose code changed, and which the model passed over.
    unverified: list[str] = []  # Why the second look left findings unverified.


def filter_findings(
    reading: EngineResult,
    earlier: PriorReviews,
    code: ChangeCode,
    settings: Settings,
    settles: Collection[FindingSource],
) -> FilteredFindings:
    """`new` comes most severe first. `settles` names the sources whose findings this review may close."""
    candidates, merged = merge_duplicates(
        [*(with_fingerprint(f, code) for f in reading.context.findings), *reading.findings]
    )
    sifted = FilteredFindings(dropped=[drop(finding, "duplicate") for finding in merged])
    repeats = _repeats(candidates, earlier)
    for index, finding in enumerate(candidates):
        posted = repeats.get(index)
        if posted and posted.shown and posted.state == "dismissed" and posted.trusted:
            sifted.dropped.append(drop(finding, "dismissed"))
        elif posted and posted.shown:
            sifted.dropped.append(drop(finding, "already_posted"))
            sifted.still_open.append(_restated(finding, posted))
        elif reason := _why_unsaid(finding, earlier, code, settings, was_withheld=bool(posted)):
            sifted.dropped.append(drop(finding, reason))
        else:
            sifted.new.append(with_cause(finding, code.change.files, code) if finding.source == "model" else finding)
    sifted.new = by_severity(sifted.new)

    found_again = {posted.finding.fingerprint for posted in repeats.values()}
    for posted in earlier.posted:
        finding = posted.finding
        if not posted.trusted or finding.fingerprint in found_again:
            continue
        is_open = posted.state == "open"
        if (
            (is_open or posted.only_resolved)
            and finding.source in settles
            and _is_fixed(posted, reading, earlier, code)
        ):
            sifted.fixed.append(finding)
        elif is_open:
            (sifted.still_open if posted.shown else sifted.withheld).append(finding)
            sifted.unanswered += "model" in settles and finding.fingerprint in earlier.asked & earlier.affected
    return sifted


def apply_max_findings(
    sifted: FilteredFindings, earlier: PriorReviews, cap: int | None, settles: Collection[FindingSource]
) -> FilteredFindings:
    """Withhold the new findings past the cap."""
    fresh = _with_own_fingerprints(sifted.new, earlier)
    shown = fresh[:cap]
    surplus = fresh[len(shown) :]
    waiting = by_severity([*sifted.withheld, *surplus])
    if "model" in settles:
        # As shown findings close, withheld ones take their place. Or else one could block, with nothing to answer.
        room = len(waiting) if cap is None else max(cap - len(shown) - len(sifted.still_open), 0)
        shown, waiting = shown + waiting[:room], waiting[room:]
    dropped = [*sifted.dropped, *(drop(finding, "max_findings") for finding in surplus)]
    return replace(sifted, new=shown, withheld=waiting, dropped=dropped)


def _repeats(candidates: Sequence[Finding], earlier: PriorReviews) -> dict[int, PostedFinding]:
    by_fingerprint = {posted.finding.fingerprint: posted for posted in earlier.posted}
    dismissed = {name for name, posted in by_fingerprint.items() if posted.state == "dismissed"}
    pairs = match_earlier(candidates, [posted.finding for posted in by_fingerprint.values()], dismissed)
    return {index: by_fingerprint[finding.fingerprint] for index, finding in pairs.items()}


def _restated(finding: Finding, posted: PostedFinding) -> Finding:
    """The posted words at their new place. A marker that did not verify lends nothing but its name."""
    if not posted.trusted:
        return replace(finding, fingerprint=posted.finding.fingerprint)
    return replace(posted.finding, file=finding.file, line=finding.line, end_line=finding.end_line, quote=finding.quote)


def _why_unsaid(
    finding: Finding, earlier: PriorReviews, code: ChangeCode, settings: Settings, *, was_withheld: bool
) -> str | None:
    if rank(finding.severity) < rank(settings.severity_threshold):
        return "severity_threshold"
    if rank(finding.confidence) < rank(settings.min_confidence):
        return "min_confidence"
    if earlier.pushed is None or finding.source != "model" or was_withheld or earlier.is_edited(finding, code):
        return None
    return None if with_cause(finding, earlier.pushed, code).cause else "untouched_code"


def _is_fixed(posted: PostedFinding, reading: EngineResult, earlier: PriorReviews, code: ChangeCode) -> bool:
    """Only evidence closes a finding. That nothing reported it again is none."""
    finding, name = posted.finding, posted.finding.fingerprint
    if name in earlier.repaired or earlier.is_taken_back(finding, code):
        return True
    if name in reading.upheld or any(file.path == finding.file for file in code.change.left_out):
        return False
    if finding.source == "secret":  # Its scan reads every added line, and has no doubts.
        return True
    if posted.only_resolved and earlier.touches(finding, code):
        return True  # People resolve a thread as they push its fix. As a dismissal, that would hide a relapse.
    if name not in earlier.asked or finding.file not in reading.seen:
        return False
    if name in reading.fixed:
        return True
    may_be_repeated = any(each.reason in _UNUSABLE and each.file in ("", finding.file) for each in reading.dropped)
    return finding.source == "model" and earlier.is_rewritten(finding, code) and not may_be_repeated


def _with_own_fingerprints(findings: list[Finding], earlier: PriorReviews) -> list[Finding]:
    """Two defects can rest on the same code. Their order names neither: another run may find only one of them."""
    taken = {posted.finding.fingerprint for posted in earlier.posted}
    uses = Counter(finding.fingerprint for finding in findings)
    taken |= {name for name, number in uses.items() if number > 1}
    named = []
    for finding in findings:
        name = finding.fingerprint
        while name in taken:
            suffix = hashlib.sha256(f"{name} {finding.line} {finding.title!a}".encode()).hexdigest()[:6]
            name = f"{finding.fingerprint}-{suffix}"
        taken.add(name)
        named.append(replace(finding, fingerprint=name, repeats=None))
    return named
