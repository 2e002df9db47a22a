"""Rank the places outside a diff by how likely the change is to have broken them, or to depend on them."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from nitless.context.broken import Suspect
from nitless.context.code import Code
from nitless.context.languages import family_of
from nitless.context.names import (
    SELF,
    is_comment,
    is_distinctive,
    is_doc,
    is_prose,
    is_sample,
    is_test,
    looks_like_definition,
    qualifier,
)
from nitless.context.scope import reaches
from nitless.context.symbols import Edited, Symbol
from nitless.context.uses import Trace, Word, has_left, module_name, path_terms
from nitless.git.search import Hit

_STRONG = 30  # From here up, a place may well be broken.
WEAKEST = 8
_MAX_CHECKED = 400
_MAX_TEST_SEARCH = 10_000
_TEST_AFFIX = re.compile(r"^test_|(?:[._](?:test|spec)|Tests?|Spec)(?=\.\w+$)")
_TEST_CASE = re.compile(r"\s*(?:(?:\w+ )+[tT]est\w*\(|(?:it|test|TEST\w*)[ (]|@Test|\[(?:Fact|Test)|#\[test)")
_IMPORT = re.compile(
    r"\s*(?:import|from|use|using|#\s*include|require|export .* from|mod)\b|.*\brequire(?:_relative)?\b"
)
_WHAT = {
    "removed": "was removed",
    "renamed": "was renamed",
    "signature": "has a new signature",
    "body": "changed",
    "added": "is new",
}
_WORDS = {
    "dropped": (36, "still has `{}`, which the change drops"),
    "written": (24, "also uses `{}`, which the change assigns"),
    "shared": (16, "also uses `{}`"),
}


class Place(Struct):
    """`topic` is the name that led here from the changed file `origin`. A `whole` place is shown to its end."""

    path: str
    line: int
    score: float
    why: str
    topic: str
    origin: str
    whole: bool = False
    is_use: bool = False
    is_strong: bool = False


def rank(code: Code, edited: Sequence[Edited], trace: Trace, suspected: Sequence[Suspect]) -> list[list[Place]]:
    """One list for each of the trace's symbols, in order, and then one for each other lead."""
    faulty = {(id(suspect.symbol), suspect.use.path, suspect.use.line) for suspect in suspected}
    wanted = (hit.path for symbol in trace.symbols for hit in _worth_reading(trace, symbol))
    code.load(path for path in wanted if family_of(path))
    leads = [_uses(code, trace, symbol, faulty) for symbol in trace.symbols]
    leads += [_word(trace, word) for word in trace.words]
    tests = _tests_by_subject(code)
    for file in edited:
        leads.append(list(_named_in(trace, file)))
        leads.append(list(_own_tests(code, tests, file)))
        leads += [
            [Place(file.file.path, found.line, 22, f"defines `{found.name}`", found.name, file.file.path, whole=True)]
            for found in file.callees[:20]
            if found.kind in ("function", "macro") and found.has_body
        ]
    return leads


def _worth_reading(trace: Trace, symbol: Symbol) -> list[Hit]:
    if symbol.changes_contract:
        return trace.hits(symbol.term)[:_MAX_CHECKED]
    is_plain = symbol.how == "body" and is_distinctive(symbol.term) and not symbol.definition.is_constructor
    return [] if is_plain else trace.hits(symbol.term)[:30]


def _uses(code: Code, trace: Trace, symbol: Symbol, faulty: set[tuple[int, str, int]]) -> list[Place]:
    term = symbol.term
    own = {(symbol.origin, found.line) for found in symbol.new}
    hits = [hit for hit in trace.hits(term) if (hit.path, hit.line) not in own]
    edited = [hit for hit in hits if (hit.path, hit.line) in trace.added and hit.path != symbol.origin]
    hits = [hit for hit in hits if (hit.path, hit.line) not in trace.added]
    defining = {hit for hit in hits if family_of(hit.path) and looks_like_definition(hit.text, term)}
    namesakes = len({hit.path for hit in defining}) - (symbol.language.family == "c")  # One is its prototype.
    guess = 0.1 if not is_distinctive(term) else 0.85 if namesakes <= 0 else 0.5
    read = set() if code.is_late() else set(_worth_reading(trace, symbol))
    what = f"`{term}`, which {_WHAT[symbol.how]}"
    places = []
    for hit in hits:
        verb, is_use = "uses", False
        if is_doc(hit.path) or is_prose(hit.path):
            verb, weight = "names", 0.3 * is_distinctive(term) * (symbol.how != "added")
        elif family_of(hit.path) != symbol.language.family:
            is_quoted = symbol.is_gone and len(term) > 7 and f'"{term}"' in hit.text  # As reflection would name it.
            weight = 0.4 if is_distinctive(term) or is_quoted else 0.02
        elif is_comment(hit.text):
            verb, weight = "names", 0.2 * is_distinctive(term) * symbol.is_gone
        elif hit in defining and not symbol.definition.is_constructor:
            verb, weight = "also defines", _kinship(code, symbol, hit, guess, hit in read)
        else:
            likelihood = _likelihood(code, trace, symbol, hit, guess) if hit in read else guess
            if (id(symbol), hit.path, hit.line) in faulty:
                weight = min(likelihood * 4, 0.6 + likelihood)
            else:
                weight = likelihood * _exposure(symbol, hit.text) * (symbol.how != "added" or likelihood == 1)
            is_use = weight >= 0.5
        score = _worth(symbol) * weight * (0.3 if is_sample(hit.path) else 0.8 if is_test(hit.path) else 1)
        places.append(Place(hit.path, hit.line, score, f"{verb} {what}", term, symbol.origin, is_use=is_use))
    return [*_spread(places, 0.03 if symbol.changes_contract else 0.25), *_across_parts(symbol, edited, guess, what)]


def _across_parts(symbol: Symbol, edited: Sequence[Hit], guess: float, what: str) -> Iterator[Place]:
    """New uses in other changed files, and the definition for those files, in case they are reviewed apart."""
    term = symbol.term
    uses = [Place(h.path, h.line, 28 * guess, f"is new code that uses {what}", term, symbol.origin) for h in edited]
    yield from _spread(uses, 0.1)
    for path in dict.fromkeys(hit.path for hit in edited if symbol.new):
        yield Place(symbol.origin, symbol.new[0].line, 28 * guess, f"defines {what}", term, path, whole=True)


def _worth(symbol: Symbol) -> int:
    if not symbol.changes_contract:
        return 26 if symbol.how == "body" else 14
    old, new = ({d.signature and len(d.signature.parameters) for d in side} for side in (symbol.old, symbol.new))
    return 70 if symbol.how == "signature" and old <= new else 100


def _exposure(symbol: Symbol, text: str) -> float:
    """An import, or a mention of a type whose constructor changed, shows little."""
    if _IMPORT.match(text) or re.fullmatch(r"\s*\w+,\s*", text):
        return 0.5 if symbol.is_gone else 0.1
    name = re.escape(symbol.term)
    builds = rf"{name}(?:<.*>)?(?:\(|\.new|::new| \w+\(|>\()|(?:extends|:|<|public) {name}|\({name}[,)]"
    return 0.1 if symbol.definition.is_constructor and not re.search(builds, text) else 1


def _kinship(code: Code, symbol: Symbol, hit: Hit, guess: float, is_read: bool) -> float:
    """How likely another definition of the name is to override this one, or to be what it overrides."""
    owner = symbol.definition.owner
    if not owner:
        return guess * 0.5 * symbol.changes_contract
    if any(base == posixpath.basename(hit.path).partition(".")[0] for base in symbol.owner_bases):
        return 1
    names = "|".join(map(re.escape, (owner, *symbol.owner_bases)))
    is_kin = is_read and re.search(
        rf"\b(?:class|interface|trait|protocol|impl)\b[^{{;]{{0,200}}\b(?:{names})\b", code.text(hit.path)
    )
    return max(guess * 0.9, 0.7 if is_kin else 0)


def _likelihood(code: Code, trace: Trace, symbol: Symbol, hit: Hit, guess: float) -> float:
    """How likely the name on this line is to mean the symbol. `guess` is what the name alone suggests."""
    term, owner = symbol.term, symbol.definition.owner
    starts = [found.start() for found in re.finditer(rf"\b{re.escape(term)}(?!\w)", hit.text)]
    throughs = {qualifier(hit.text[:start]) for start in starts[:3]} or {""}
    answers = {reaches(code, symbol, hit.path, hit.line, through, deep=False) for through in throughs}
    if True in answers:
        return 1
    if None not in answers:
        return guess * (0.45 if symbol.changes_contract else 0.2)  # A copy may need the same edit.
    receivers = {through.rpartition(".")[2] for through in throughs} - SELF - {""}
    if any((receiver, term) in trace.edited_uses for receiver in receivers):
        return 0.9
    kin = [name for name in (owner, *symbol.owner_bases) if name]
    if any(len(word) > 3 and word.lower() in name.lower() for word in receivers for name in kin):
        return max(guess, 0.7)
    modules = {found.local for found in code.imports(hit.path)}
    if receivers and all(name in modules or name.isupper() for name in receivers):
        return guess * 0.6
    is_near = posixpath.dirname(hit.path) == posixpath.dirname(symbol.path)
    knows = 0.5 if owner and owner in code.text(hit.path) else 0.35 * any(name in code.text(hit.path) for name in kin)
    return max(guess, knows, 0.25 * is_near) + 0.05 * is_near


def _word(trace: Trace, word: Word) -> list[Place]:
    hits = [
        hit for hit in trace.hits(word.text) if (hit.path, hit.line) not in trace.added and not is_comment(hit.text)
    ]
    if word.kind == "called":
        same_family = (hit for hit in hits if family_of(hit.path) == family_of(word.origin))
        found = [hit for hit in same_family if looks_like_definition(hit.text, word.text)]
        found.sort(key=lambda hit: hit.text.rstrip().endswith(";"))
        score = 22 if len(found) <= 2 else 22 / len(found)
        return [
            Place(hit.path, hit.line, score, f"defines `{word.text}`", word.text, word.origin, True)
            for hit in found[:1]
        ]
    base, why = _WORDS[word.kind]
    rarity = 0 if word.text in trace.found.crowded else min(1, (6 / max(len(hits), 1)) ** 0.5)
    places = [
        Place(hit.path, hit.line, base * rarity * _weight(hit, word), why.format(word.text), word.text, word.origin)
        for hit in hits
    ]
    return _spread(places, 0.15)


def _weight(hit: Hit, word: Word) -> float:
    if is_doc(hit.path) or is_prose(hit.path):
        return 0.6 if word.kind == "dropped" else 0
    if _IMPORT.match(hit.text) or is_sample(hit.path):
        return 0.2
    return 0.6 if is_test(hit.path) or is_test(word.origin) else 1


def _named_in(trace: Trace, edited: Edited) -> Iterator[Place]:
    """Importers of a file that has moved or gone, and documents and scripts that name a changed file."""
    file = edited.file
    if has_left(file):
        name = module_name(file.old_path)
        importers = (
            hit for hit in trace.hits(name) if _IMPORT.match(hit.text) and (hit.path, hit.line) not in trace.added
        )
        score = 60 if is_distinctive(name.partition(".")[0]) else 25
        why = f"imports `{name}`, which has moved or gone"
        yield from _spread([Place(hit.path, hit.line, score, why, name, file.path) for hit in importers], 0.2)
    for term in path_terms(file):
        hits = (hit for hit in trace.hits(term) if is_doc(hit.path) or file.status != "modified")
        score = 14 if file.status == "modified" else 40
        places = [
            Place(h.path, h.line, score, f"names `{term}`", term, file.path)
            for h in hits
            if (h.path, h.line) not in trace.added
        ]
        yield from _spread(places, 0.2)


def _tests_by_subject(code: Code) -> dict[str, str]:
    """The nearest test file for each name that it seems to test."""
    named = (path for path in reversed(code.snapshot.paths[:_MAX_TEST_SEARCH]) if "est" in path or "pec" in path)
    return {_TEST_AFFIX.sub("", name): path for path in named if _TEST_AFFIX.search(name := posixpath.basename(path))}


def _own_tests(code: Code, tests: dict[str, str], edited: Edited) -> Iterator[Place]:
    """The first cases of a changed file's test file, so that a reviewer knows it exists."""
    path = edited.file.path
    test = tests.get(posixpath.basename(path))
    if test and edited.symbols and not is_test(path):
        cases = (number for number, text in enumerate(code.lines(test), 1) if _TEST_CASE.match(text))
        for number in islice(cases, 1):
            yield Place(test, number, 15, f"tests {posixpath.basename(path)}", path, path, whole=True)


def _spread(places: Iterable[Place], decay: float) -> list[Place]:
    """Each further place is worth less, most of all in a file that has one already. The first test is spared."""
    ordered, in_file = sorted(places, key=lambda place: -place.score), Counter[str]()
    for place in ordered:
        place.is_strong = place.score >= _STRONG
        place.score /= 1 + 0.35 * in_file[place.path]
        in_file[place.path] += 1
    ordered.sort(key=lambda place: -place.score)
    first_test = next((place for place in ordered if is_test(place.path)), None)
    for index, place in enumerate(ordered):
        place.score /= 1 + decay * (min(index, 1) if place is first_test else index)
    return ordered
