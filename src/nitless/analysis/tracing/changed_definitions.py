"""Which definitions a change adds, removes, renames or alters."""

import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nitless.analysis.languages.modules import namespace
from nitless.analysis.languages.table import language_of
from nitless.analysis.syntax.declarations import PRIMARY
from nitless.analysis.syntax.line_patterns import calls_in, indent, is_distinctive
from nitless.analysis.syntax.outline import ATTRIBUTE, MAX_PARSED_CHARS, Definition, ParsedFile, parse
from nitless.analysis.tracing.head_code import ParseCache
from nitless.analysis.tracing.reexports import dropped_imports
from nitless.analysis.tracing.symbols import ChangedSymbol, ChangeKind, EditedFile
from nitless.core.change import SYMLINK_MODE, Change, FileDiff, Line, Side
from nitless.core.finding import CodeLocation
from nitless.core.text import decode
from nitless.git.repo import Repo

# A member of the same object, a bare call, or a constant.
_OWN_NAME = re.compile(r"(?:(?<=self\.)|(?<=this\.)|(?<=this->))\w{3,}|(?<![\w.>:])(?:[a-z_]\w{2,}(?=\()|[A-Z_]{5,}\b)")
_BATCH_SIZE = 50
_MAX_ANALYSED_CHARS = 24 * 2**20
_ANALYSIS_SECONDS = 10
_Key = tuple[str, bool]  # A qualified name, and whether it is a method: a field may have the same name.


def read_edits(repo: Repo, change: Change, parse_cache: ParseCache) -> tuple[list[EditedFile], dict[str, str]]:
    """Each changed file with its changed definitions, and the files' new texts by path."""
    edited, texts, chars = [], {}, 0
    deadline = time.monotonic() + _ANALYSIS_SECONDS
    for start in range(0, len(change.files), _BATCH_SIZE):
        files = change.files[start : start + _BATCH_SIZE]
        readable = [file for file in files if file.hunks and SYMLINK_MODE not in (file.old_mode, file.new_mode)]
        ids = [blob for file in readable for blob in (file.old_blob, file.new_blob) if blob]
        blobs = repo.blobs(ids if chars < _MAX_ANALYSED_CHARS else (), MAX_PARSED_CHARS)
        for file in files:
            old, new = _text(file.old_blob, blobs), _text(file.new_blob, blobs)
            edited.append(_analyse(file, old, new if time.monotonic() < deadline else None, parse_cache))
            if new:
                texts[file.path] = new
            chars += len(old or "") + len(new or "")
    return edited, texts


def _text(blob: str | None, blobs: dict[str, bytes]) -> str | None:
    """Empty on a side where the file does not exist, and None if it cannot be read."""
    if blob is None:
        return ""
    return decode(blobs[blob]) if blob in blobs else None


class _Edits:
    """A file's changed lines, to look up by definition."""

    def __init__(self, file: FileDiff) -> None:
        self.file = file
        self._added = [line.new for line in file.changed_lines() if line.new]
        self._deleted = [line.old for line in file.changed_lines() if line.old]

    def first_added_to_header(self, definition: Definition) -> CodeLocation | None:
        return self._first(self._added, definition.line, definition.body_line, "new")

    def first_deleted(self, definition: Definition) -> CodeLocation | None:
        return self._first(self._deleted, definition.line, definition.end, "old")

    def is_name_deleted(self, definition: Definition) -> bool:
        return self._first(self._deleted, definition.line, definition.line, "old") is not None

    def _first(self, numbers: list[int], start: int, end: int, side: Side) -> CodeLocation | None:
        at = bisect_left(numbers, start)
        return CodeLocation(self.file.path, numbers[at], side) if at < len(numbers) and numbers[at] <= end else None


def _analyse(file: FileDiff, old_text: str | None, new_text: str | None, parse_cache: ParseCache) -> EditedFile:
    old_lines, new_lines = _edited_lines(file)
    after = parse(file.path, new_text, new_lines) if new_text is not None else None
    if after is None or old_text is None or new_text is None or not file.hunks:
        is_code = bool(file.hunks and language_of(file.path)) and file.new_mode != SYMLINK_MODE
        return EditedFile(file, is_unparsed=is_code)
    parse_cache.put(after)
    around = after.definitions(new_lines)
    added = "\n".join(line.text[:500] for line in file.changed_lines() if line.new)
    called = {name for name in calls_in(added) if is_distinctive(name)} | set(_OWN_NAME.findall(added))
    callees = after.named(called) if called and file.old_blob else []
    if bodies := _body_only_edits(file, around, after):
        edits = _Edits(file)
        symbols = [_symbol("body", edits, after, [inside], [inside]) for inside in bodies]
    elif before := parse(file.old_path, old_text, old_lines):
        names = {definition.name for definition in (*around, *before.definitions(old_lines))}
        symbols = list(_compare(file, before, after, names)) if names else []
    else:
        symbols = []
    bases = {found.name: found.bases for found in around if found.kind == "type"}
    symbols = [replace(s, owner_bases=bases.get(s.definition.owner, ())) for s in symbols if not _is_blank(s)]
    return EditedFile(file, symbols, around, callees, list(dropped_imports(file, old_text, new_text, after)))


def _is_blank(symbol: ChangedSymbol) -> bool:
    """Whether the name is `_`, which in most languages is a placeholder and defines nothing."""
    return symbol.term == "_" and not (symbol.language.dynamic or "headers" in symbol.language.traits)


def _edited_lines(file: FileDiff) -> tuple[list[int], list[int]]:
    """The lines on each side that an edit changed, or that it follows."""
    old, new = set(), set()
    for hunk in file.hunks:
        last_old, last_new = hunk.old_start, hunk.new_start
        for line in hunk.lines:
            last_old, last_new = line.old or last_old, line.new or last_new
            if line.sign != " ":
                old.add(last_old)
                new.add(last_new)
    return sorted(old), sorted(new)


def _body_only_edits(file: FileDiff, around: list[Definition], parsed: ParsedFile) -> list[Definition]:
    """The edited functions, if no edit can have touched a header. That saves parsing the old file."""
    functions = [definition for definition in around if definition.kind == "function" and definition.has_body]
    if len(functions) > 50:
        return []
    lines, edited = parsed.text.split("\n"), {}
    for position, line in file.edits():
        inside = next((found for found in functions if found.body_line < position <= found.end), None)
        if inside is None or (line.text.strip() and indent(line.text) <= indent(lines[inside.line - 1])):
            return []
        if line.sign == "-" and inside.is_constructor and parsed.language.dynamic and ATTRIBUTE.match(line.text):
            return []
        edited[inside.qualified] = inside
    return list(edited.values())


def _compare(file: FileDiff, before: ParsedFile, after: ParsedFile, names: set[str]) -> Iterator[ChangedSymbol]:
    old, new = _grouped(before.named(names)), _grouped(after.named(names))
    added = _Added(file, {key: group for key, group in new.items() if key not in old})
    edits = _Edits(file)
    for key, was in old.items():
        now, first = new.get(key, []), was[0]
        owner_was, owner_now = old.get(_owner_key(first), []), new.get(_owner_key(first), [])
        # An open class inside a removed namespace may live on, so it is judged by itself.
        is_reopened = "open_classes" in before.language.traits and first.kind == "type"
        if owner_was and not owner_now and not is_reopened:
            continue  # Its whole type was removed, and only the type is reported.
        if not now and not any(map(edits.is_name_deleted, was)):
            continue  # The diff does not delete its name, so it is still there and the parser missed it.
        new_name = "" if now else added.take_new_name(first)
        if change_kind := _change_kind(was, now, new_name):
            owner_changed = bool(owner_was and owner_now) and _parents(owner_was, before) != _parents(owner_now, after)
            yield replace(_symbol(change_kind, edits, before, was, now), new_name=new_name, owner_changed=owner_changed)
    for group in added.groups.values():
        if _owner_key(group[0]) not in added.groups:
            yield _symbol("added", edits, after, [], group)


class _Added:
    """The definitions that only the new text has. Some are old ones under a new name."""

    def __init__(self, file: FileDiff, groups: dict[_Key, list[Definition]]) -> None:
        self.groups = groups
        self._by_body = {(group[0].owner, group[0].digest): key for key, group in groups.items() if group[0].has_body}
        self._by_line = {group[0].line: key for key, group in groups.items()}
        self._replaced = _replaced_lines(file)

    def take_new_name(self, gone: Definition) -> str:
        """The new name of a removed definition, if an added one has its body or replaces its line.

        That added definition is removed from `groups`.
        """
        key = self._by_body.get((gone.owner, gone.digest)) or self._by_line.get(self._replaced.get(gone.line, 0))
        if key not in self.groups or (self.groups[key][0].kind, self.groups[key][0].owner) != (gone.kind, gone.owner):
            return ""
        return self.groups.pop(key)[0].name


def _change_kind(was: list[Definition], now: list[Definition], new_name: str) -> ChangeKind | None:
    if not now:
        return "renamed" if new_name else "removed"
    if _headers(was) - _headers(now):
        return "signature"
    is_edited = [definition.digest for definition in was] != [definition.digest for definition in now]
    return "body" if is_edited and was[0].kind != "type" else None


def _owner_key(member: Definition) -> _Key:
    return member.qualified.rpartition(".")[0], False


def _symbol(
    change_kind: ChangeKind, edits: _Edits, parsed: ParsedFile, old: list[Definition], new: list[Definition]
) -> ChangedSymbol:
    file, first = edits.file, next(edits.file.changed_lines())
    differing_old = [definition for definition in old if definition.header not in _headers(new)]
    differing_new = [definition for definition in new if definition.header not in _headers(old)]
    if differing_new or not differing_old:
        cause = edits.first_added_to_header((differing_new or new)[0]) or edits.first_deleted((old or new)[0])
    else:
        cause = edits.first_deleted(differing_old[0])
    return ChangedSymbol(
        change_kind=change_kind,
        path=file.old_path if not new else file.path,
        origin=file.path,
        language=parsed.language,
        namespace=namespace(parsed.text[:20_000]),
        old=(*differing_old, *(definition for definition in old if definition not in differing_old)),
        new=tuple(new),
        cause=cause or CodeLocation(file.path, first.new or first.old or 1, "new" if first.new else "old"),
    )


def _replaced_lines(file: FileDiff) -> dict[int, int]:
    """For a deleted line, the added line that took its place, if they start or end alike."""
    pairs = {}
    for hunk in file.hunks:
        deleted: list[Line] = []
        for line in hunk.lines:
            if line.sign == "-":
                deleted.append(line)
            elif line.sign == " ":
                deleted = []
            elif deleted and (gone := deleted.pop(0)).old and line.new:
                was, now = re.findall(r"\w+|\S", gone.text[:300]), re.findall(r"\w+|\S", line.text[:300])
                if len(was) == len(now) > 2 and sum(a != b for a, b in zip(was, now, strict=True)) == 1:
                    pairs[gone.old] = line.new
    return pairs


def _grouped(definitions: Iterable[Definition]) -> dict[_Key, list[Definition]]:
    groups: dict[_Key, list[Definition]] = defaultdict(list)
    for definition in definitions:
        groups[definition.qualified, definition.kind == "function" and bool(definition.owner)].append(definition)
    return dict(groups)


def _parents(types: list[Definition], parsed: ParsedFile) -> set[str]:
    """The parts of these types' headers that decide what they inherit. Some headers also hold fields."""
    if PRIMARY.isdisjoint(parsed.language.definitions):
        return _headers(types)
    return {f"{found.header.partition(found.name)[0]}{found.bases}" for found in types}


def _headers(definitions: Iterable[Definition]) -> set[str]:
    return {definition.header for definition in definitions}
