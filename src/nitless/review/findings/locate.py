"""Tie each finding to real code: its file, its lines, the changed line behind it, and its fingerprint."""

import hashlib
import posixpath
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from nitless.core.change import FileDiff, Side
from nitless.core.finding import CodeLocation, Finding
from nitless.core.notebooks import is_notebook
from nitless.core.secrets import MASK, redact
from nitless.core.text import clip
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.fixes import checked_fix
from nitless.review.findings.quotes import MAX_QUOTE_LINES, LineRange, bare, distance

_SHOWN_LINES = 20
_SHOWN_WIDTH = 400
_SLACK_LINES = 3  # How far a model may miscount.
_MAX_EDITS_TRACED = 2000
_WORD = re.compile(r"[^\W\d]\w{2,}")


def known_path(path: str, seen: Collection[str]) -> str | None:
    spellings = (path, posixpath.normpath(path.strip().replace("\\", "/")).lstrip("/"))
    return next((spelling for spelling in spellings if spelling in seen), None)


def locate_finding(finding: Finding, code: ChangeCode) -> Finding | None:
    """Move a finding to where its quote is. None if the quote is nowhere."""
    path = code.current_path(finding.file)
    found = _find_quote(finding, path, code)
    if found is None:
        return None
    side, span = found
    lines = code.lines(path, side).lines
    claimed = (finding.line, finding.end_line)
    holds_quote = claimed[0] <= span[0] and span[1] <= claimed[1] and claimed[0] in lines and claimed[1] in lines
    first, last = claimed if holds_quote and claimed[1] - claimed[0] < MAX_QUOTE_LINES else span
    source = code.masked_lines(path, side).lines
    text = "\n".join(source.get(number, "") for number in range(first, last + 1))
    shown = [clip(line.rstrip().lstrip("\ufeff"), _SHOWN_WIDTH) for line in text.split("\n")]
    quote = textwrap.dedent("\n".join(shown[: max(_SHOWN_LINES, span[1] - first + 1)]))
    if is_notebook(path) and not quote.strip():  # The finding is about the JSON around the cells.
        quote = clip(redact(finding.quote), _SHOWN_WIDTH)
    fix = None
    is_fixable = side == "new" and not is_notebook(path)  # A fix is plain code, which would break a notebook's JSON.
    if finding.replacement and is_fixable and last - first == claimed[1] - claimed[0]:
        fix = checked_fix(path, code.text(path), (first, last), finding.replacement)
    return replace(finding, file=path, side=side, line=first, end_line=last, quote=quote, replacement=fix)


def with_cause(finding: Finding, edited: Sequence[FileDiff], code: ChangeCode) -> Finding:
    """Set the changed line that causes a finding outside the diff: the one the model names, else one found by name."""
    own = (line.number(finding.side) for file in edited if file.path == finding.file for line in file.changed_lines())
    if any(number and finding.line <= number <= finding.end_line for number in own):
        return replace(finding, cause=None)
    if claim := finding.cause:
        named = [site for file in edited if known_path(claim.file, (file.path, file.old_path)) for site in _sites(file)]
        nearest = min(named, key=lambda site: (abs(site.line - claim.line), site.side), default=None)
        if nearest and (abs(nearest.line - claim.line) <= _SLACK_LINES or nearest.file != finding.file):
            return replace(finding, cause=nearest)
    return replace(finding, cause=_shared_name(finding, edited, code) if finding.introduced else None)


def with_fingerprint(finding: Finding, code: ChangeCode) -> Finding:
    """The fingerprint depends on the code and category only, so it survives rewording, moves and a file rename."""
    around = code.enclosing(finding.file, finding.line, finding.side)
    scope = around.qualified if around else ""
    origin = code.diffs[finding.file].old_path if finding.file in code.diffs else finding.file
    quote = redact(finding.quote, finding.file)
    facts = "\0".join((origin, scope, bare(quote), finding.category))
    return replace(finding, quote=quote, scope=scope, fingerprint=hashlib.sha256(facts.encode()).hexdigest()[:12])


def _find_quote(finding: Finding, path: str, code: ChangeCode) -> tuple[Side, LineRange] | None:
    """Where the quote is: in the new code, or among the deleted lines if they are nearer to the model's line number."""
    new = _span_of(finding, path, "new", code)
    if new and distance(new, finding.line) <= _SLACK_LINES:
        return "new", new
    changed = list(code.diffs[path].changed_lines()) if path in code.diffs else []
    deleted = [line.old for line in changed if line.old]
    has_moved = new and any(line.new == new[0] for line in changed)  # Moved code is reported at its new place.
    old = _span_of(finding, path, "old", code) if deleted and not has_moved else None
    was_deleted = old and any(old[0] <= number <= old[1] for number in deleted)
    if old and was_deleted and (not new or distance(old, finding.line) < distance(new, finding.line)):
        return "old", old
    return ("new", new) if new else None


def _span_of(finding: Finding, path: str, side: Side, code: ChangeCode) -> LineRange | None:
    """A model saw the file with its secrets masked, so a quote that holds our mask is looked for there first."""
    as_seen = code.masked_lines(path, side).find(finding.quote, finding.line) if MASK in finding.quote else None
    return as_seen or code.lines(path, side).find(finding.quote, finding.line)


def _sites(file: FileDiff) -> Iterator[CodeLocation]:
    for line in file.changed_lines():
        yield CodeLocation(file.path, line.new, "new") if line.new else CodeLocation(file.path, line.old or 0, "old")


def _shared_name(finding: Finding, edited: Sequence[FileDiff], code: ChangeCode) -> CodeLocation | None:
    used = set(_WORD.findall(finding.quote))
    sites = islice((site for file in edited for site in _sites(file)), _MAX_EDITS_TRACED)
    for site in sorted(sites, key=lambda site: site.side):
        around = code.enclosing(site.file, site.line, site.side)
        is_own = around and site.file == finding.file and around.start <= finding.line <= around.end
        if around and around.name in used and not is_own:
            return site
    return None
