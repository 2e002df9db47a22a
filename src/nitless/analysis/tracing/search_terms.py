"""The names and strings on the changed lines that are worth a search, besides the changed definitions."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from nitless.analysis.languages.table import family_of
from nitless.analysis.paths import is_prose
from nitless.analysis.syntax.line_patterns import calls_in, is_comment, is_distinctive, looks_like_definition
from nitless.analysis.tracing.head_code import HeadCode
from nitless.core.change import FileDiff

_MAX_FILES = 200
_MAX_OF_A_KIND = 20
_MAX_REPEATS = 12  # A name that occurs more often in its own file is too common to be worth a search.
_WORD = re.compile(r"[A-Za-z_]\w{4,60}")
_STRING = re.compile(r"""["'`]([A-Za-z_/-][\w./:-]{3,60})["'`]""")
_MEMBER = re.compile(r"(?:\.|->|@)([A-Za-z_]\w{4,60})\b(?!\()(\s*[-+|&]?=(?!=))?")

# "dropped": the file no longer contains it. "written": a field that an edit assigns. "shared": any other changed word.
# "redefined": an edit to what looks like its definition, where no parser found one.
TermKind = Literal["redefined", "dropped", "written", "called", "shared"]
_ORDER: tuple[TermKind, ...] = ("redefined", "dropped", "written", "called", "shared")


class SearchTerm(Struct, frozen=True):
    """A name or string on the changed lines of the file `origin` that is not one of its changed definitions."""

    text: str
    kind: TermKind
    origin: str


def choose_terms(code: HeadCode, files: Sequence[FileDiff], known: set[str]) -> list[SearchTerm]:
    """The longest terms of each kind, leaving out the `known` names."""
    files = files[:_MAX_FILES]
    added = "\n".join(line.text[:500] for file in files for line in file.changed_lines() if line.new)
    candidates = (term for file in files if file.hunks and not is_prose(file.path) for term in _terms_in(code, file))
    terms: dict[str, SearchTerm] = {}
    for term in sorted(candidates, key=lambda term: (_ORDER.index(term.kind), -len(term.text))):
        has_moved = term.kind == "dropped" and term.text in added
        if term.text not in known and not has_moved:
            terms.setdefault(term.text, term)
    by_kind = ([term for term in terms.values() if term.kind == kind] for kind in _ORDER)
    return [term for group in by_kind for term in group[:_MAX_OF_A_KIND]]


def _terms_in(code: HeadCode, file: FileDiff) -> Iterator[SearchTerm]:
    remaining = code.text(file.path) if file.new_blob else ""
    for text, kind in sorted(_kinds(file, remaining).items())[:500]:
        if kind in ("called", "shared") and remaining.count(text) > _MAX_REPEATS:
            continue
        is_imported = kind == "called" and code.imports_named(file.path, text)
        if is_distinctive(text) or kind == "redefined" or is_imported:
            yield SearchTerm(text, kind, file.path)


def _kinds(file: FileDiff, remaining: str) -> dict[str, TermKind]:
    """The kind of each word. If several apply, the last one assigned wins. `remaining` is the file's new text."""
    lines = [line for line in file.changed_lines() if not is_comment(line.text)][:2000]
    gone, new = ("\n".join(line.text[:500] for line in lines if line.sign == sign) for sign in "-+")
    was, now = ({*_WORD.findall(text), *_STRING.findall(text)} for text in (gone, new))
    members = _MEMBER.findall(f"{gone}\n{new}")
    kinds: dict[str, TermKind] = {}
    if family_of(file.path):
        kinds |= dict.fromkeys([*_STRING.findall(f"{gone}\n{new}"), *(name for name, _ in members)], "shared")
        kinds |= dict.fromkeys(set(calls_in(new)) - set(calls_in(gone)), "called")
    else:
        kinds |= dict.fromkeys(was ^ now, "shared")
    kinds |= {name: "written" for name, assigns in members if assigns}
    kinds |= {text: "dropped" for text in sorted(was - now)[:300] if file.new_blob and text not in remaining}
    for row in set(gone.split("\n")) - set(new.split("\n")):
        kinds |= {name: "redefined" for name in re.findall(r"\w{3,}", row)[:6] if looks_like_definition(row, name)}
    return kinds
