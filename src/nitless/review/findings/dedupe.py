"""Decide when two findings are one defect."""

import re
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from nitless.core.finding import CodeLocation, Finding, by_severity, rank
from nitless.core.secrets import is_secret_file
from nitless.review.findings.quotes import is_part_of
from nitless.review.findings.similarity import overlap, plain_words, similarity

NEARBY_LINES = 50
_MORE_PLACES = re.compile(r"(\d[\d,]{0,8}) more places?\.")
_ABOUT_A_SECRET = re.compile(
    r"""secret | credential | hard.?coded | (?:api|private|access|ssh).key
      | 硬[编編][码碼] | [凭憑][据據证證] | ハードコード | シークレット | 認証情報
      | 하드.?코딩 | секрет | захардко | ฮาร์ดโค้ด
      | ^(?=.*(?:key|token|password|\.env)).*(?:commit|checked.in|plain.?text|expos|leak|source|repo)""",
    re.VERBOSE | re.IGNORECASE,
)


def merge_duplicates(findings: Iterable[Finding]) -> tuple[list[Finding], list[Finding]]:
    """The findings to keep, and their duplicates. Of two that match, the more severe is kept."""
    kept: list[Finding] = []
    merged = []
    for finding in by_severity(findings):
        match = next((other for other in kept if is_duplicate(finding, other)), None)
        if match is None:
            kept.append(finding)
        elif finding.source in ("structure", "secret"):  # Keep this one: it is certain, and lists every site.
            kept[kept.index(match)] = replace(finding, severity=match.severity)
            merged.append(match)
        else:
            # Take the higher confidence, or `min_confidence` could drop the only copy that is left.
            kept[kept.index(match)] = replace(match, confidence=max(match.confidence, finding.confidence, key=rank))
            merged.append(finding)
    return kept, merged


def match_earlier(
    findings: Sequence[Finding], earlier: Sequence[Finding], dismissed: Collection[str] = ()
) -> dict[int, Finding]:
    """The earlier finding that each repeats, by index. Each earlier one is used once, best match first.

    `dismissed` holds fingerprints. A match with one of those hides a finding, so it must be at the same place.
    """
    scored = [
        (score, index, posted)
        for index, finding in enumerate(findings)
        for posted in earlier
        if (score := _match_score(finding, posted))
        and (posted.fingerprint not in dismissed or _is_same_place(finding, posted))
    ]
    pairs: dict[int, Finding] = {}
    taken = set()
    for _, index, posted in sorted(scored, key=lambda row: -row[0]):
        if index not in pairs and posted.fingerprint not in taken:
            pairs[index] = posted
            taken.add(posted.fingerprint)
    return pairs


def is_duplicate(one: Finding, other: Finding) -> bool:
    """Whether two findings on one commit are one defect. This is stricter than `match_earlier`."""
    if "secret" in (one.source, other.source):
        return _repeats_secret(one, other) or _repeats_secret(other, one)
    # Only its own check can close a check's finding, so it merges only with an exact copy.
    if "check" in (one.source, other.source):
        return (one.source, one.place, one.title) == (other.source, other.place, other.title)
    if {one.source, other.source} == {"model", "structure"}:
        model, structure = (one, other) if one.source == "model" else (other, one)
        return _repeats_structural(model, structure)
    if one.source == "structure" or (one.file, one.side) != (other.file, other.side):
        return False
    if one.line > other.end_line or other.line > one.end_line:
        return False
    titles, scenarios = overlap(one.title, other.title), similarity(one.failure_scenario, other.failure_scenario)
    # "Missing null check on user" is not "Missing permission check on user".
    is_alike = titles == 1 or one.category == other.category or scenarios >= 0.3
    return (titles > 0.6 and is_alike) or (titles >= 0.25 and scenarios >= 0.6)


def _repeats_structural(model: Finding, structure: Finding) -> bool:
    """Whether a model's finding is at a structural one's site or cause, and mentions the same name."""
    sites = [CodeLocation(structure.file, structure.line), *structure.sites, *filter(None, [structure.cause])]
    is_there = any(site.file == model.file and model.line <= site.line <= model.end_line for site in sites)
    names = {word for name in re.findall(r"`([^`]+)`", structure.title) for word in re.findall(r"\w+", name)[-1:]}
    words = plain_words(f"{model.title} {model.failure_scenario}")
    return is_there and (bool(names & words) or overlap(model.title, structure.title) > 0.5)


def _repeats_secret(model: Finding, secret: Finding) -> bool:
    """Whether a model's finding is about this secret. Another bug on the same line is a separate finding."""
    if (model.source, secret.source) != ("model", "secret") or (model.file, model.side) != (secret.file, "new"):
        return False
    spans = [(secret.line, secret.end_line), *((site.line, site.line) for site in secret.sites)]
    overlaps = any(model.line <= last and first <= model.end_line for first, last in spans)
    return (overlaps or is_secret_file(secret.file)) and bool(_ABOUT_A_SECRET.search(model.title))


def _secret_match_score(finding: Finding, posted: Finding) -> float:
    if finding.source != posted.source:
        # A model's finding must not keep the scan's finding open: the model sees only a mask, and may not notice that
        # the secret is gone.
        return 1 if _repeats_secret(posted, finding) else 0
    if (finding.file, finding.title) != (posted.file, posted.title):
        return 0
    distance = abs(finding.line - posted.line)
    is_same = finding.quote == posted.quote or not distance or is_secret_file(finding.file)
    return 4 + 1 / (2 + distance) if is_same else 0


def _match_score(finding: Finding, posted: Finding) -> float:
    """How well a finding matches an earlier one. Zero means a different defect."""
    if "secret" in (finding.source, posted.source):
        return _secret_match_score(finding, posted)
    if "check" in (finding.source, posted.source):
        is_same = (finding.source, finding.file) == (posted.source, posted.file) and _is_same_message(finding, posted)
        distance = abs(finding.line - posted.line)
        return 4 + 1 / (2 + distance) if is_same and (finding.quote == posted.quote or not distance) else 0
    titles = similarity(finding.title, posted.title)
    # The model's `repeats` id is not enough: a wrong one could hide a new defect behind a dismissed finding.
    if finding.repeats == posted.fingerprint and (
        _share_a_file(finding, posted) or (titles >= 0.3 and _is_same_code(finding, posted))
    ):
        return 10
    if finding.source == posted.source == "structure":  # Its first site may be fixed while others remain.
        if finding.title == posted.title and _share_a_cause(finding, posted):
            return 5
        return 4 if finding.fingerprint == posted.fingerprint else 0
    if (finding.source, posted.source) == ("model", "structure") and _repeats_structural(finding, posted):
        return 1
    if (finding.source, posted.source) == ("structure", "model") and _repeats_structural(posted, finding):
        return 1
    if finding.file != posted.file:
        return 0
    distance = abs(finding.line - posted.line)
    closeness = titles + 1 / (2 + distance)
    same_code = _is_same_code(finding, posted) and (distance == 0 or finding.scope == posted.scope)
    if same_code and (finding.category == posted.category or titles >= 0.3):
        return 2 + closeness
    if finding.source != "model" or posted.source != "model":  # Other sources use fixed titles.
        return 0
    # Sibling functions often have sibling bugs, with titles that differ in one word.
    needed = 0.55 if finding.scope == posted.scope else 0.85
    return closeness if distance <= NEARBY_LINES and titles >= needed else 0


def _is_same_place(finding: Finding, posted: Finding) -> bool:
    if finding.source == posted.source == "secret":  # The same file may have gained another secret.
        return finding.quote == posted.quote and _place_count(finding) <= _place_count(posted)
    if finding.source == posted.source == "structure":
        is_there = (finding.file, finding.scope) == (posted.file, posted.scope)
        is_cut = posted.failure_scenario.endswith("…")  # The stored text was cut before its count of places.
        added = 0 if is_cut else _place_count(finding) - _place_count(posted)
        return finding.title == posted.title and (added < 0 or (added == 0 and is_there))
    if {finding.source, posted.source} == {"model", "structure"} and is_duplicate(finding, posted):
        return True
    if finding.file != posted.file:
        return False
    if finding.line <= posted.end_line and posted.line <= finding.end_line:
        return True
    is_in_its_definition = bool(finding.scope) and finding.scope == posted.scope
    return is_in_its_definition and (finding.repeats == posted.fingerprint or _is_same_code(finding, posted))


def _place_count(finding: Finding) -> int:
    """How many places a finding covers. A marker stores no list of them, so this reads the scenario's count."""
    more = _MORE_PLACES.search(finding.failure_scenario)
    return 1 + (int(more[1].replace(",", "")) if more else 0)


def _is_same_message(one: Finding, other: Finding) -> bool:
    """Compares titles without their numbers, since a number in a tool's message may be a line that has moved."""
    return re.sub(r"\b\d+\b", "", one.title) == re.sub(r"\b\d+\b", "", other.title)


def _is_same_code(one: Finding, other: Finding) -> bool:
    return is_part_of(one.quote, other.quote) or is_part_of(other.quote, one.quote)


def _share_a_cause(finding: Finding, posted: Finding) -> bool:
    if finding.cause and posted.cause:
        return finding.cause.file == posted.cause.file
    return posted.file in {finding.file, *(site.file for site in finding.sites)}


def _share_a_file(one: Finding, other: Finding) -> bool:
    first, second = ({finding.file, (finding.cause or finding).file} for finding in (one, other))
    return not first.isdisjoint(second)
