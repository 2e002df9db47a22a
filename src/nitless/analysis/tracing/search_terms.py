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
_FAMILIAR = 12  # A name that its file repeats this often is everywhere, and needs no introduction.
_WORD = re.compile(r"[A-Za-z_]\w{4,60}")
_STRING = re.compile(r"""["'`]([A-Za-z_/-][\w./:-]{3,60})["'`]""")
_MEMBER = re.compile(r"(?:\.|->|@)([A-Za-z_]\w{4,60})\b(?!\()(\s*[-+|&]?=(?!=))?")

# "dropped": the file no longer spells it. "written": a field that an edit assigns. "shared": any other on its lines.
# "redefined": an edit to what looks like its definition, where no parser found one.
TermKind = Literal["redefined", "dropped", "written", "called", "shared"]
_ORDER: tuple[TermKind, ...] = ("redefined", "dropped", "written", "called", "shared")


class SearchTerm(Struct, frozen=True):
    """A name or string on the changed lines of the file `origin` that is not one of its changed definitions."""

    text: str
    kind: TermKind
    origin: str


def choose_terms(code: HeadCode, files: Sequence[FileDiff], known: set[str]) -> list[SearchTerm]:
    """The longest of each kind, but for the `known` names."""
    files = files[:_MAX_FILES]
    added = "\n".join(line.text[:500] for file in files for line in file.changed_lines() if line.new)
    candidates = (word for file in files if file.hunks and not is_prose(file.path) for word in _words_in(code, file))
    words: dict[str, SearchTerm] = {}
    for word in sorted(candidates, key=lambda word: (_ORDER.index(word.kind), -len(word.text))):
        has_moved = word.kind == "dropped" and word.text in added
        if word.text not in known and not has_moved:
            words.setdefault(word.text, word)
    by_kind = ([word for word in words.values() if word.kind == kind] for kind in _ORDER)
    return [word for group in by_kind for word in group[:_MAX_OF_A_KIND]]


def _words_in(code: HeadCode, file: FileDiff) -> Iterator[SearchTerm]:
    remaining = code.text(file.path) if file.new_blob else ""
    for text, kind in sorted(_kinds(file, remaining).items())[:500]:
        if kind in ("called", "shared") and remaining.count(text) > _FAMILIAR:
            continue
        is_imported = kind == "called" and code.imports_named(file.path, text)
        if is_distinctive(text) or kind == "redefined" or is_imported:
            yield SearchTerm(text, kind, file.path)


def _kinds(file: FileDiff, remaining: str) -> dict[str, TermKind]:
    """`remaining` is the file's new text. A word of several kinds gets the most telling, which is set last."""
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
