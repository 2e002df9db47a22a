"""Search once for everything that a change touches."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from nitless.context.code import Code
from nitless.context.imports import module_path
from nitless.context.languages import family_of
from nitless.context.names import (
    is_comment,
    is_distinctive,
    is_doc,
    is_noise,
    is_prose,
    is_test,
    looks_like_definition,
    vendor_folder,
)
from nitless.context.symbols import Edited, Symbol, calls_in
from nitless.core.change import FileDiff
from nitless.git.search import Found, Hit

MAX_SYMBOLS = 400
_MAX_WORDS = 40
_MAX_ALIASES = 20
_FEW_HITS = 200
_FAMILIAR = 12  # A name that its file repeats this often is everywhere, and needs no introduction.
_WORD = re.compile(r"[A-Za-z_]\w{4,60}")
_STRING = re.compile(r"""["'`]([A-Za-z_/-][\w./:-]{3,60})["'`]""")
_ACCESS = re.compile(r"\b(\w+)(?=(?:\??\.|->|::)(\w+))")
_MEMBER = re.compile(r"(?:\.|->|@)([A-Za-z_]\w{4,60})\b(?!\()(\s*[-+|&]?=(?!=))?")

# "dropped": the file no longer spells it. "written": a field that an edit assigns. "shared": any other on its lines.
# "redefined": an edit to what looks like its definition, where no parser found one.
WordKind = Literal["redefined", "dropped", "written", "called", "shared"]
_ORDER: tuple[WordKind, ...] = ("redefined", "dropped", "written", "called", "shared")


class Word(Struct, frozen=True):
    """A name or string on the changed lines of the file `origin` that is not one of its changed definitions."""

    text: str
    kind: WordKind
    origin: str


class Trace(Struct):
    symbols: list[Symbol]
    words: list[Word]
    found: Found
    added: set[tuple[str, int]]
    untraced: int
    edited_uses: set[tuple[str, str]]  # The receivers and members on deleted lines.

    def hits(self, term: str) -> list[Hit]:
        return self.found.hits.get(term, [])


def trace(code: Code, edited: Sequence[Edited]) -> Trace:
    ranked = sorted(
        (symbol for file in edited for symbol in file.symbols),
        key=lambda symbol: (not symbol.changes_contract, symbol.how == "added", bool(symbol.definition.owner)),
    )
    symbols, files = ranked[:MAX_SYMBOLS], [file.file for file in edited]
    known = {symbol.term for symbol in ranked} | {callee.name for file in edited for callee in file.callees}
    words = _words(code, files, known)
    major = {symbol.term for symbol in symbols if symbol.changes_contract}
    major |= {module_name(file.old_path) for file in files if has_left(file)}
    called = (s for s in symbols if not (is_test(s.path) and s.term.lower().startswith(("test", "setup", "teardown"))))
    minor = {symbol.term for symbol in called if symbol.how == "body" or is_distinctive(symbol.term)}
    minor |= {word.text for word in words} | {term for file in files[:100] for term in path_terms(file)}
    vendors = {None, *(vendor_folder(file.path) for file in files)}  # Vendored code does not call ours.

    def is_searched(path: str) -> bool:
        return vendor_folder(path) in vendors and (family_of(path) is not None or not is_noise(path))

    found = code.search(major | minor, dict.fromkeys(minor - major, _FEW_HITS), is_searched)
    _follow_aliases(code, symbols, found)
    added = {(file.path, line.new) for file in files for line in file.changed_lines() if line.new}
    untraced = sum(symbol.changes_contract for symbol in ranked[MAX_SYMBOLS:])
    deleted = (line.text[:500] for file in files for line in file.changed_lines() if line.old)
    edited_uses = {pair for text in deleted for pair in _ACCESS.findall(text) if pair[1] in major}
    return Trace(symbols, words, found, added, untraced, edited_uses)


def has_left(file: FileDiff) -> bool:
    """Whether a source file is no longer where its importers look for it."""
    return file.status in ("deleted", "renamed") and family_of(file.old_path) is not None


def module_name(path: str) -> str:
    return posixpath.basename(path if family_of(path) == "c" else module_path(path))


def path_terms(file: FileDiff) -> set[str]:
    """How a document would name a changed file."""
    if file.status == "added" or is_doc(file.path):
        return set()
    name = posixpath.basename(file.old_path)
    return {name if is_distinctive(name.partition(".")[0]) else file.old_path}


def _follow_aliases(code: Code, symbols: list[Symbol], found: Found) -> None:
    """Add the lines that use a changed name under another one, given by an import or a re-export."""
    aliases: dict[str, tuple[str, str | None]] = {}
    for term in sorted({symbol.term for symbol in symbols if symbol.how != "added"}):
        hits = [hit for hit in found.hits.get(term, ()) if _may_rename(hit, term)][:_MAX_ALIASES]
        code.load(hit.path for hit in hits)
        for hit in hits:
            for alias in (i.local for i in code.imports(hit.path) if i.name == term != i.local):
                is_shared = hit.path.endswith("__init__.py") or re.search(r"\bexport\b|\bpub use", hit.text)
                if len(aliases) < _MAX_ALIASES:
                    aliases[alias] = term, None if is_shared or alias in aliases else hit.path
    if aliases:
        paths = {path for _, path in aliases.values()}
        more = code.search(aliases, dict.fromkeys(aliases, _FEW_HITS), None if None in paths else paths.__contains__)
        for alias, (term, path) in aliases.items():
            known = set(found.hits[term])
            found.hits[term] += [hit for hit in more.hits[alias] if path in (None, hit.path) and hit not in known]


def _may_rename(hit: Hit, term: str) -> bool:
    is_destructured = f"{term}: " in hit.text and "require(" in hit.text
    return f"{term} as " in hit.text or is_destructured or (hit.text.startswith("using ") and "=" in hit.text)


def _words(code: Code, files: Sequence[FileDiff], known: set[str]) -> list[Word]:
    words: dict[str, Word] = {}
    added = "\n".join(line.text[:500] for file in files[:200] for line in file.changed_lines() if line.new)
    everywhere = (word for file in files[:200] if file.hunks and not is_prose(file.path) for word in _in(code, file))
    for word in sorted(everywhere, key=lambda word: (_ORDER.index(word.kind), -len(word.text))):
        if word.text not in known and not (word.kind == "dropped" and word.text in added):
            words.setdefault(word.text, word)
    taken = Counter[str]()
    chosen = []
    for word in words.values():
        taken[word.kind] += 1
        if taken[word.kind] <= _MAX_WORDS // 2:
            chosen.append(word)
    return chosen


def _in(code: Code, file: FileDiff) -> Iterator[Word]:
    lines = [line for line in file.changed_lines() if not is_comment(line.text)][:2000]
    gone, new = ("\n".join(line.text[:500] for line in lines if line.sign == sign) for sign in "-+")
    was, now = ({*_WORD.findall(text), *_STRING.findall(text)} for text in (gone, new))
    remaining = code.text(file.path) if file.new_blob else ""
    kinds: dict[str, WordKind] = {}
    shared = [*_STRING.findall(f"{gone}\n{new}"), *(name for name, _ in _MEMBER.findall(f"{gone}\n{new}"))]
    for text in shared if family_of(file.path) else was ^ now:
        kinds[text] = "shared"
    kinds |= dict.fromkeys(set(calls_in(new)) - set(calls_in(gone)) if family_of(file.path) else (), "called")
    kinds |= {name: "written" for name, assigns in _MEMBER.findall(f"{gone}\n{new}") if assigns}
    kinds |= {text: "dropped" for text in sorted(was - now)[:300] if file.new_blob and text not in remaining}
    for row in set(gone.split("\n")) - set(new.split("\n")):
        kinds |= {name: "redefined" for name in re.findall(r"\w{3,}", row)[:6] if looks_like_definition(row, name)}
    for text, kind in sorted(kinds.items())[:500]:
        if kind in ("called", "shared") and remaining.count(text) > _FAMILIAR:
            continue
        if (
            is_distinctive(text)
            or kind == "redefined"
            or (kind == "called" and any(i.local == text for i in code.imports(file.path)))
        ):
            yield Word(text, kind, file.path)
