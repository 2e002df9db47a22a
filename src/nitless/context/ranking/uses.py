"""Rank the uses of changed definitions by how likely the change is to have broken them."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from nitless.analysis.findings.suspects import SuspectUse
from nitless.analysis.languages.table import family_of
from nitless.analysis.paths import is_doc, is_prose, is_sample, is_test
from nitless.analysis.scope.resolve import resolves_to
from nitless.analysis.syntax.line_patterns import (
    SELF,
    is_comment,
    is_distinctive,
    is_import,
    looks_like_definition,
    qualifiers,
)
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.analysis.tracing.trace import Trace
from nitless.context.ranking.locations import RankedLocation, diversify
from nitless.git.search import Hit

_MAX_CHECKED = 400
_FEW = 12
_SAME_NAME = "has a name that may or may not refer to"
_CHANGE_PHRASES = {
    "removed": "was removed",
    "renamed": "was renamed",
    "signature": "has a new signature",
    "body": "changed",
    "added": "is new",
}


def rank_uses(
    code: HeadCode, trace: Trace, suspects: Sequence[SuspectUse]
) -> dict[ChangedSymbol, list[RankedLocation]]:
    ordered = sorted(suspects, key=lambda suspect: suspect.is_resolved)
    suspect_lines = {(each.symbol, each.use.path, each.use.line): each.is_resolved for each in ordered}
    wanted = (hit.path for symbol in trace.symbols for hit in _worth_reading(trace, symbol))
    code.load(path for path in wanted if family_of(path))
    return {symbol: _uses(code, trace, symbol, suspect_lines) for symbol in trace.symbols}


def _worth_reading(trace: Trace, symbol: ChangedSymbol) -> list[Hit]:
    if symbol.changes_contract:
        return trace.hits(symbol.term)[:_MAX_CHECKED]
    is_plain = symbol.change_kind == "body" and is_distinctive(symbol.term) and not symbol.definition.is_constructor
    hits = trace.hits(symbol.term)
    return [hit for hit in hits if looks_like_definition(hit.text, symbol.term)][:10] if is_plain else hits[:30]


def _uses(
    code: HeadCode, trace: Trace, symbol: ChangedSymbol, suspect_lines: dict[tuple[ChangedSymbol, str, int], bool]
) -> list[RankedLocation]:
    """Ranks the lines that have the symbol's name. `suspect_lines` maps each suspect use to its `is_resolved`."""
    term = symbol.term
    hits = [hit for hit in trace.older_hits(term) if not symbol.is_defined_at(hit)]
    edited = [hit for hit in trace.hits(term) if trace.is_added(hit) and hit.path != symbol.origin]
    defining = {hit for hit in hits if family_of(hit.path) and looks_like_definition(hit.text, term)}
    guess = _guess(symbol, len(hits), defining)
    read = set() if code.timed_out() else set(_worth_reading(trace, symbol))
    what = f"`{symbol.display_name}`, which {_CHANGE_PHRASES[symbol.change_kind]}"
    ranked = []
    for hit in hits:
        verb, is_use = _SAME_NAME, False
        if is_doc(hit.path) or is_prose(hit.path):
            weight = 0.3 if is_distinctive(term) and symbol.change_kind != "added" else 0
        elif family_of(hit.path) != symbol.language.family:
            is_quoted = symbol.is_gone and len(term) > 7 and f'"{term}"' in hit.text  # As reflection would name it.
            weight = 0.4 if is_distinctive(term) or is_quoted else 0.02
        elif is_comment(hit.text):
            weight = 0.2 if is_distinctive(term) and symbol.is_gone else 0
        elif hit in defining and not symbol.definition.is_constructor:
            verb = "defines something with the same name as"
            weight = _override_likelihood(code, symbol, hit, guess, hit in read)
        else:
            likelihood = _likelihood(code, trace, symbol, hit, guess) if hit in read else guess
            if suspect_lines.get((symbol, hit.path, hit.line)):
                likelihood = 1
            if likelihood == 1:
                verb = "likely uses"
            if (symbol, hit.path, hit.line) in suspect_lines:
                weight = min(likelihood * 4, 0.6 + likelihood)
            elif symbol.change_kind == "added" and likelihood < 1:
                weight = 0
            else:
                weight = likelihood * _line_weight(symbol, hit.text)
            is_use = weight >= 0.5
        if is_test(symbol.path) and not is_test(hit.path) and hit not in defining and weight < 1:
            weight, is_use = weight * 0.4, False  # Code seldom calls into tests.
        score = _base_score(symbol) * weight * (0.3 if is_sample(hit.path) else 0.8 if is_test(hit.path) else 1)
        ranked.append(RankedLocation(hit.path, hit.line, score, f"{verb} {what}", term, symbol.origin, is_use=is_use))
    decay = 0.03 if symbol.changes_contract else 0.25
    return [*diversify(ranked, decay), *_across_parts(symbol, edited, guess, what)]


def _guess(symbol: ChangedSymbol, hits: int, defining: set[Hit]) -> float:
    """How likely a hit is to mean the symbol, by the name alone."""
    prototypes = 1 if "headers" in symbol.language.traits else 0
    is_ambiguous = len({hit.path for hit in defining}) > prototypes
    guess = 0.1 if not is_distinctive(symbol.term) else 0.5 if is_ambiguous else 0.85
    if symbol.changes_contract:
        # If there are only a few hits, score them high enough to show them all.
        return max(guess, min(0.5, _FEW / max(hits, 1)))
    return guess


def _across_parts(symbol: ChangedSymbol, edited: Sequence[Hit], guess: float, what: str) -> Iterator[RankedLocation]:
    """New uses in other changed files, and the definition for those files, in case they are reviewed apart."""
    term = symbol.term
    uses = [
        RankedLocation(h.path, h.line, 28 * guess, f"is new code that may use {what}", term, symbol.origin)
        for h in edited
    ]
    yield from diversify(uses, 0.1)
    for path in dict.fromkeys(hit.path for hit in edited if symbol.new):
        yield RankedLocation(symbol.origin, symbol.new[0].line, 28 * guess, f"defines {what}", term, path, whole=True)


def _base_score(symbol: ChangedSymbol) -> int:
    if not symbol.changes_contract:
        return 26 if symbol.change_kind == "body" else 14
    old, new = ({d.signature and len(d.signature.parameters) for d in side} for side in (symbol.old, symbol.new))
    return 70 if symbol.change_kind == "signature" and old <= new and not symbol.is_unexported else 100


def _line_weight(symbol: ChangedSymbol, text: str) -> float:
    """A weight that is low for an import, or for a mention of a type that does not call its changed constructor."""
    if is_import(text) or re.fullmatch(r"""\s*['"]?\w+['"]?,\s*""", text):
        return 0.5 if symbol.is_gone or symbol.is_unexported else 0.1
    name = re.escape(symbol.term)
    builds = rf"{name}(?:<.*>)?(?:\(|\.new|::new| \w+\(|>\()|(?:extends|:|<|public) {name}|\({name}[,)]"
    return 0.1 if symbol.definition.is_constructor and not re.search(builds, text) else 1


def _override_likelihood(code: HeadCode, symbol: ChangedSymbol, hit: Hit, guess: float, is_read: bool) -> float:
    """How likely another definition of the name is to override this one, or to be what it overrides."""
    owner = symbol.definition.owner
    if not owner:
        return guess * 0.5 if symbol.changes_contract else 0
    if any(base == posixpath.basename(hit.path).partition(".")[0] for base in symbol.owner_bases):
        return 1
    is_related = is_read and not code.type_headers(hit.path).isdisjoint((owner, *symbol.owner_bases))
    return max(guess * 0.9 if symbol.changes_contract else 0, 0.7 if is_related else 0)


def _likelihood(code: HeadCode, trace: Trace, symbol: ChangedSymbol, hit: Hit, guess: float) -> float:
    """How likely the name on this line is to mean the symbol. `guess` is what the name alone suggests."""
    term, owner = symbol.term, symbol.definition.owner
    prefixes = qualifiers(hit.text, term, hit.path)
    answers = {resolves_to(code, symbol, hit.path, hit.line, qualifier, deep=False) for qualifier in prefixes}
    if True in answers:
        return 1
    receivers = {qualifier.rpartition(".")[2] for qualifier in prefixes} - SELF - {""}
    # A receiver of another type may still be an interface that the owner implements.
    is_member_use = owner and receivers - {owner} and not symbol.definition.is_constructor
    if None not in answers and not (is_member_use and symbol.changes_contract and owner in code.text(hit.path)):
        # It means another definition, but that may be a copy which needs the same edit.
        return guess * (0.45 if symbol.changes_contract else 0.2)
    if any((receiver, term) in trace.edited_uses for receiver in receivers):
        return 0.9
    type_names = [name for name in (owner, *symbol.owner_bases) if name]
    if any(len(word) > 3 and word.lower() in name.lower() for word in receivers for name in type_names):
        return max(guess, 0.7)
    modules = {found.local for found in code.imports(hit.path)}
    if owner and receivers and all(name in modules or name.isupper() for name in receivers):
        return guess * 0.6
    text = code.text(hit.path)
    if any(name in text for name in type_names):
        guess = max(guess, 0.5 if owner and owner in text else 0.35)
    is_near = posixpath.dirname(hit.path) == posixpath.dirname(symbol.path)
    return max(guess, 0.25) + 0.05 if is_near else guess
