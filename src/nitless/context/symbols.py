"""Which definitions a change adds, removes, renames or alters."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nitless.context.code import Trees
from nitless.context.imports import namespace
from nitless.context.languages import Language, language_of
from nitless.context.names import is_distinctive
from nitless.context.outline import ATTRIBUTE, Definition, Source, parse
from nitless.core.change import SYMLINK_MODE, FileDiff, Line
from nitless.core.finding import Site

How = Literal["added", "removed", "renamed", "signature", "body"]
# A member of the same object, a bare call, or a constant.
_OWN_NAME = re.compile(r"(?:(?<=self\.)|(?<=this\.)|(?<=this->))\w{3,}|(?<![\w.>:])(?:[a-z_]\w{2,}(?=\()|[A-Z_]{5,}\b)")
Key = tuple[str, bool]


class Symbol(Struct, frozen=True, kw_only=True):
    """One name in one file, with all of its overloads before and after.

    `path` is where it was. `owner_changed` means that its type has a new header, and so perhaps new parents.
    """

    how: How
    path: str
    origin: str
    language: Language
    namespace: str
    old: tuple[Definition, ...]
    new: tuple[Definition, ...]
    cause: Site
    new_name: str = ""
    owner_changed: bool = False
    owner_bases: tuple[str, ...] = ()

    @property
    def definition(self) -> Definition:
        return (self.old or self.new)[0]

    @property
    def term(self) -> str:
        """The word that its uses spell."""
        return self.definition.owner if self.definition.is_constructor else self.definition.name

    @property
    def is_gone(self) -> bool:
        return self.how in ("removed", "renamed")

    @property
    def is_hidden(self) -> bool:
        """Whether a JavaScript module still defines it, but no longer exports it."""
        was, now = (any(found.is_exported for found in side) for side in (self.old, self.new))
        return self.how == "signature" and was and not now and not self.definition.owner

    @property
    def changes_contract(self) -> bool:
        return self.is_gone or self.how == "signature"


class Edited(Struct):
    """A changed file. `around` holds the definitions that its edits lie in, and `callees` those that new lines call."""

    file: FileDiff
    symbols: list[Symbol] = []
    around: list[Definition] = []
    callees: list[Definition] = []
    is_unparsed: bool = False


def analyse(file: FileDiff, old_text: str | None, new_text: str | None, trees: Trees) -> Edited:
    """A text is None if it cannot be read, and empty on a side where the file does not exist."""
    after = parse(file.path, new_text) if new_text is not None else None
    if after is None or old_text is None or not file.hunks:
        return Edited(file, is_unparsed=bool(file.hunks and language_of(file.path)) and file.new_mode != SYMLINK_MODE)
    trees.keep(after)
    old_lines, new_lines = _edited_lines(file)
    around = after.definitions(new_lines)
    added = "\n".join(line.text[:500] for line in file.changed_lines() if line.new)
    called = {name for name in calls_in(added) if is_distinctive(name)} | set(_OWN_NAME.findall(added))
    callees = after.named(called) if called and file.old_blob else []
    if bodies := _only_bodies(file, around, after):
        symbols = [_symbol("body", file, after, [inside], [inside]) for inside in bodies]
    elif before := parse(file.old_path, old_text):
        names = {definition.name for definition in (*around, *before.definitions(old_lines))}
        symbols = list(_compare(file, before, after, names)) if names else []
    else:
        symbols = []
    bases = {found.name: found.bases for found in around if found.kind == "type"}
    symbols = [replace(s, owner_bases=bases.get(s.definition.owner, ())) for s in symbols if len(s.term) > 1]
    return Edited(file, symbols, around, callees)


def calls_in(text: str) -> list[str]:
    return re.findall(r"\b([A-Za-z_]\w+)\(", text)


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


def _only_bodies(file: FileDiff, around: list[Definition], source: Source) -> list[Definition]:
    """The edited functions, if no edit can have touched a header. That saves parsing the old file."""
    functions = [definition for definition in around if definition.kind == "function" and definition.has_body]
    if len(functions) > 50:
        return []
    lines, edited = source.text.split("\n"), {}
    for place, line in file.edits():
        inside = next((found for found in functions if found.body_line < place <= found.end), None)
        if inside is None or (line.text.strip() and indent(line.text) <= indent(lines[inside.line - 1])):
            return []
        if line.sign == "+" and place == inside.body_line or line.sign == "-" and place <= inside.body_line:  # noqa: RUF021
            return []
        if line.sign == "-" and inside.is_constructor and source.language.dynamic and ATTRIBUTE.match(line.text):
            return []
        edited[inside.qualified] = inside
    return list(edited.values())


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _compare(file: FileDiff, before: Source, after: Source, names: set[str]) -> Iterator[Symbol]:
    old, new = _grouped(before.named(names)), _grouped(after.named(names))
    added = {key: group for key, group in new.items() if key not in old}
    by_digest = {(group[0].owner, group[0].digest): key for key, group in added.items() if group[0].has_body}
    by_line = {group[0].line: key for key, group in added.items()}
    replaced, deleted = _replaced_lines(file), {line.old for line in file.changed_lines()}
    types = {name: (old.get((name, False)), new.get((name, False))) for name, _ in old.keys() | new.keys()}
    for key, was in old.items():
        now, first = new.get(key, []), was[0]
        owner_was, owner_now = types.get(first.qualified.rpartition(".")[0], (None, None))
        is_reopened = before.language.family == "ruby" and first.kind == "type"  # Its owner may be a mere namespace.
        if owner_was and not owner_now and not is_reopened:
            continue  # Its type is gone, which says it all.
        if not now and not any(definition.line in deleted for definition in was):
            continue  # Its line is still there, so the parser has lost its way.
        successor = (
            None if now else by_digest.get((first.owner, first.digest)) or by_line.get(replaced.get(first.line, 0))
        )
        if successor in added and (added[successor][0].kind, added[successor][0].owner) == (first.kind, first.owner):
            how: How = "renamed"
        elif not now:
            how = "removed"
        elif _headers(was) - _headers(now):
            how = "signature"
        elif [definition.digest for definition in was] != [definition.digest for definition in now]:
            how = "body"
        else:
            continue
        new_name = added.pop(successor)[0].name if successor and how == "renamed" else ""
        owner_changed = bool(owner_was and owner_now) and _lineage(owner_was or [], before) != _lineage(
            owner_now or [], after
        )
        if how != "body" or first.kind != "type":
            yield _symbol(how, file, before, was, now, new_name, owner_changed)
    for group in added.values():
        if (group[0].qualified.rpartition(".")[0], False) not in added:
            yield _symbol("added", file, after, [], group)


def _symbol(
    how: How,
    file: FileDiff,
    source: Source,
    old: list[Definition],
    new: list[Definition],
    new_name: str = "",
    owner_changed: bool = False,
) -> Symbol:
    differing_old = [definition for definition in old if definition.header not in _headers(new)]
    differing_new = [definition for definition in new if definition.header not in _headers(old)]
    if differing_new or not differing_old:
        cause = _first_edit(file, (differing_new or new)[0], "+") or _first_edit(file, (old or new)[0], "-")
    else:
        cause = _first_edit(file, differing_old[0], "-")
    return Symbol(
        how=how,
        path=file.old_path if not new else file.path,
        origin=file.path,
        language=source.language,
        namespace=namespace(source.text[:20_000]),
        old=(*differing_old, *(definition for definition in old if definition not in differing_old)),
        new=tuple(new),
        cause=cause or _site(file, next(file.changed_lines())),
        new_name=new_name,
        owner_changed=owner_changed,
    )


def _first_edit(file: FileDiff, definition: Definition, sign: str) -> Site | None:
    for hunk in file.hunks:
        start = hunk.new_start if sign == "+" else hunk.old_start
        first, last = max(definition.line - start, 0), definition.end if sign == "-" else definition.body_line
        for index in range(first, len(hunk.lines) if start <= last else 0):
            line = hunk.lines[index]
            number = (line.new if sign == "+" else line.old) or 0
            if number > last:
                break
            if line.sign == sign and number >= definition.line:
                return _site(file, line)
    return None


def _site(file: FileDiff, line: Line) -> Site:
    return Site(file.path, line.new) if line.new else Site(file.path, line.old or 1, "old")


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


def _grouped(definitions: Iterable[Definition]) -> dict[Key, list[Definition]]:
    groups: dict[Key, list[Definition]] = defaultdict(list)
    for definition in definitions:
        groups[definition.qualified, definition.kind == "function" and bool(definition.owner)].append(definition)
    return dict(groups)


def _lineage(types: list[Definition], source: Source) -> set[str]:
    """What decides which members a type gets from elsewhere. A header may also hold properties of its own."""
    if source.language.family not in ("jvm", "csharp"):
        return _headers(types)
    return {f"{found.header.partition(found.name)[0]}{found.bases}" for found in types}


def _headers(definitions: Iterable[Definition]) -> set[str]:
    return {definition.header for definition in definitions}
