"""What else a reviewer should see: callees, other users of a field or string, importers, documents and tests."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from nitless.analysis.paths import is_doc, is_prose, is_sample, is_test
from nitless.analysis.syntax.line_patterns import is_comment, is_distinctive, is_import
from nitless.analysis.syntax.modules import module_name
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.search_terms import SearchTerm
from nitless.analysis.tracing.symbols import EditedFile
from nitless.analysis.tracing.trace import Trace, is_moved_or_deleted, path_terms
from nitless.context.ranking.definitions import UsedType, modules_of, rank_callee, rank_type
from nitless.context.ranking.locations import RankedLocation, diversify
from nitless.core.change import FileDiff
from nitless.git.search import Hit

_TEST_NAMES = ("test_{}", "{}_test", "{}.test", "{}_spec", "{}.spec", "{}Test", "{}Tests", "{}Spec")
_TEST_CASE = re.compile(r"\s*(?:(?:\w+ )+[tT]est\w*\(|(?:it|test|TEST\w*)[ (]|@Test|\[(?:Fact|Test)|#\[test)")
_SCORE_AND_REASON = {
    "redefined": (70, "has the name `{}`, of which a definition changed"),
    "dropped": (36, "still has `{}`, which the change drops"),
    "written": (24, "also has `{}`, a name that the change assigns"),
    "shared": (16, "also has `{}`"),
}


def rank_related(
    code: HeadCode, edited: Sequence[EditedFile], trace: Trace, types: Sequence[UsedType]
) -> Iterator[RankedLocation]:
    for term in trace.terms:
        yield from rank_callee(code, trace, term) if term.kind == "called" else _other_users(code, trace, term)
    for used in types:
        yield from rank_type(code, trace, used)
    tests = _tests_by_filename(code, edited)
    for file in edited:
        yield from _importers(trace, file.file)
        yield from _mentions(trace, file.file)
        yield from _own_tests(code, tests, file)
        yield from _own_callees(file)


def _own_callees(edited: EditedFile) -> Iterator[RankedLocation]:
    path = edited.file.path
    for callee in edited.callees[:30]:
        if callee.kind != "type" and (callee.has_body or callee.kind == "value"):
            score = 18 if callee.kind == "value" else 22
            yield RankedLocation(path, callee.line, score, f"defines `{callee.name}`", callee.name, path, whole=True)


def _other_users(code: HeadCode, trace: Trace, term: SearchTerm) -> list[RankedLocation]:
    if term.kind == "shared" and _is_incidental(code, term):
        return []
    hits = [hit for hit in trace.older_hits(term.text) if not is_comment(hit.text)]
    base, why = _SCORE_AND_REASON[term.kind]
    rarity = 0 if term.text in trace.found.crowded else min(1, (6 / max(len(hits), 1)) ** 0.5)
    score, why = base * rarity, why.format(term.text)
    locations = [RankedLocation(h.path, h.line, score * _weight(h, term), why, term.text, term.origin) for h in hits]
    if term.kind == "shared":  # The change reads this value, so the lines that produce it matter most.
        assigns = re.compile(rf"""\b{re.escape(term.text)}\b["'\]]*(?:\s*[-+|&:]?=(?![=>])|: )""")
        for hit, location in zip(hits, locations, strict=True):
            if assigns.search(hit.text):
                location.score, location.why = location.score * 1.5, f"sets `{term.text}`"
    return diversify(locations, 0.15)


def _is_incidental(code: HeadCode, term: SearchTerm) -> bool:
    """Other users say little about a name that only a test reads, an imported module, or one of its members."""
    is_module = any(found.module == term.text for found in code.imports(term.origin))
    return is_test(term.origin) or is_module or bool(modules_of(code, term.origin, term.text))


def _weight(hit: Hit, term: SearchTerm) -> float:
    if is_doc(hit.path) or is_prose(hit.path):
        return 0.6 if term.kind == "dropped" else 0
    if is_import(hit.text) or is_sample(hit.path):
        return 0.2
    return 0.6 if is_test(hit.path) or is_test(term.origin) else 1


def _importers(trace: Trace, file: FileDiff) -> list[RankedLocation]:
    if not is_moved_or_deleted(file):
        return []
    name = module_name(file.old_path)
    hits = (hit for hit in trace.older_hits(name) if is_import(hit.text))
    score = 60 if is_distinctive(name.partition(".")[0]) else 25
    why = f"may import `{file.old_path}`, which has moved or gone"
    return diversify([RankedLocation(hit.path, hit.line, score, why, name, file.path) for hit in hits], 0.2)


def _mentions(trace: Trace, file: FileDiff) -> Iterator[RankedLocation]:
    """Documents that name a changed file, and scripts too if it has moved or gone."""
    for term in path_terms(file):
        hits = (hit for hit in trace.older_hits(term) if is_doc(hit.path) or file.status != "modified")
        score = 14 if file.status == "modified" else 40
        locations = [RankedLocation(hit.path, hit.line, score, f"names `{term}`", term, file.path) for hit in hits]
        yield from diversify(locations, 0.2)


def _tests_by_filename(code: HeadCode, edited: Sequence[EditedFile]) -> dict[str, str]:
    """The nearest test file for the name of each edited file, as `test_cart.py` for `cart.py`."""
    nearest = {path.rpartition("/")[2]: path for path in reversed(code.files.paths)}
    tests = {}
    for name in {posixpath.basename(each.file.path) for each in edited}:
        stem, suffix = posixpath.splitext(name)
        if found := [path for form in _TEST_NAMES if (path := nearest.get(form.format(stem) + suffix))]:
            tests[name] = min(found, key=code.files.position)
    return tests


def _own_tests(code: HeadCode, tests: dict[str, str], edited: EditedFile) -> Iterator[RankedLocation]:
    """The first case in a changed file's test file, so that a reviewer knows it exists."""
    path = edited.file.path
    test = tests.get(posixpath.basename(path))
    if test and edited.symbols and not is_test(path):
        cases = (number for number, text in enumerate(code.lines(test), 1) if _TEST_CASE.match(text))
        for number in islice(cases, 1):
            yield RankedLocation(test, number, 15, f"tests {posixpath.basename(path)}", path, path, whole=True)
