"""Leave out of a diff the edits that only change line endings or layout, where that cannot change behaviour."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from nitless.analysis.languages.table import language_of
from nitless.analysis.paths import is_test
from nitless.context.readable.equivalence import has_grammar, meaning
from nitless.context.readable.hunks import Edit, align, build_hunks
from nitless.core.change import FileDiff
from nitless.core.text import count, split_lines

_FEWEST_LINES = 10  # A smaller edit is simply shown, which saves parsing the file.
_MAX_TRIES = 7
# What a formatter may add or remove. This is only a first test: the parser decides.
_LAYOUT = re.compile(r"""[\s,()'"\\]+""")
_ENDING_IS_FREE = re.compile(r"\.(?:md|rst|txt|adoc|json|ya?ml|xml|html?|s?css|less)$", re.IGNORECASE)


def may_be_formatting(file: FileDiff) -> bool:
    """A quick test on the diff alone."""
    if ending_notes(file):
        return True
    if not has_grammar(file.path):
        return False
    lines = [(line.sign, _key(line.text)) for line in file.changed_lines()]
    old, new = ([key for sign, key in lines if sign == side and key] for side in "-+")
    alike = 2 * (Counter(old) & Counter(new)).total()
    for hunk in file.hunks:
        sides = {"".join(_key(line.text) for line in hunk.lines if line.sign != other) for other in "+-"}
        alike += sum(line.sign != " " for line in hunk.lines) if len(sides) == 1 else 0
    return alike >= _FEWEST_LINES


def ending_notes(file: FileDiff) -> tuple[str, ...]:
    """Notes on changed line endings. A model is never shown a CR, so it cannot see them in the diff."""
    old, new = (Counter(line.text for line in file.changed_lines() if line.sign == side) for side in "-+")
    old, new = old - new, new - old
    changed = {
        "CRLF to LF": sum(min(times, old[f"{text}\r"]) for text, times in new.items()),
        "LF to CRLF": sum(min(times, new[f"{text}\r"]) for text, times in old.items()),
    }
    return tuple(f"line endings changed from {way} on {count(n, 'line')}" for way, n in changed.items() if n)


def without_formatting(file: FileDiff, old_text: str, new_text: str) -> FileDiff:
    file = replace(file, notes=ending_notes(file))
    ignores_endings = bool(file.notes) and _ignores_line_endings(file.path, old_text, new_text)
    if ignores_endings:
        old_text, new_text = old_text.replace("\r\n", "\n"), new_text.replace("\r\n", "\n")
    old, new = split_lines(old_text), split_lines(new_text)
    key = _key if has_grammar(file.path) else str
    runs = align(list(map(key, old)), list(map(key, new)))
    if runs is None:
        return file
    edits = list(_edits(runs, old, new))
    hidden = _harmless(file.path, old, new, edits) if has_grammar(file.path) else set()
    if not (hidden or ignores_endings):
        return file
    notes = file.notes
    if hidden:
        lines = count(sum(max(len(edit.old), len(edit.new)) for edit in hidden), "line")
        notes += (f"{lines} only reformatted or moved with a whole function, which parse the same, not shown as edits",)
    shown = [edit for edit in edits if edit not in hidden]
    hunks = build_hunks(list(enumerate(old, 1)), list(enumerate(new, 1)), shown)
    return replace(file, hunks=hunks, notes=notes if shown else (*notes, "nothing else changed"))


def _key(line: str) -> str:
    return _LAYOUT.sub("", line)


def _ignores_line_endings(path: str, old: str, new: str) -> bool:
    """Whether CRLF and LF mean the same in this file. False for a script, a Makefile, test data or an unknown kind."""
    if old.startswith("#!") or new.startswith("#!"):
        return False
    if language := language_of(path):
        return "endings_in_strings" not in language.traits
    return bool(_ENDING_IS_FREE.search(path)) and not is_test(path)


def _edits(runs: Sequence[tuple[bool, Edit]], old: Sequence[str], new: Sequence[str]) -> Iterator[Edit]:
    for is_alike, run in runs:
        if not is_alike:
            yield run
            continue
        for differs, group in groupby(zip(run.old, run.new, strict=True), lambda pair: old[pair[0]] != new[pair[1]]):
            if differs:
                first, *rest = group
                yield Edit(range(first[0], first[0] + len(rest) + 1), range(first[1], first[1] + len(rest) + 1))


def _harmless(path: str, old: Sequence[str], new: Sequence[str], edits: Sequence[Edit]) -> set[Edit]:
    """The edits that only change formatting: neither text's meaning changes if they are made in it or undone."""
    if not edits or (old[:1] != new[:1] and any(first.startswith("#!") for first in (*old[:1], *new[:1]))):
        return set()
    before, after = meaning(path, "\n".join(old)), meaning(path, "\n".join(new))
    if before is None or after is None:
        return set()
    if before == after:
        return set(edits)

    def is_harmless(some: set[Edit]) -> bool:
        made, undone = _applied(old, new, edits, some), _applied(old, new, edits, set(edits) - some)
        return meaning(path, made) == before and meaning(path, undone) == after

    return _largest(_candidates(old, new, edits), is_harmless)


def _candidates(old: Sequence[str], new: Sequence[str], edits: Sequence[Edit]) -> list[list[Edit]]:
    """Edits that keep their text but for layout, and pairs of which one deletes the lines that the other adds."""
    groups: list[list[Edit]] = []
    unpaired: dict[tuple[tuple[str, ...], ...], Edit] = {}
    for edit in edits:
        deleted, added = ([_key(text[at]) for at in span] for text, span in ((old, edit.old), (new, edit.new)))
        sides = tuple(tuple(sorted(filter(None, keys))) for keys in (deleted, added))
        if "".join(deleted) == "".join(added):
            groups.append([edit])
        elif other := unpaired.pop(sides[::-1], None):
            groups.append([other, edit])
        else:
            unpaired[sides] = edit
    return groups


def _largest(groups: list[list[Edit]], is_harmless: Callable[[set[Edit]], bool]) -> set[Edit]:
    """As many harmless edits as a few tries can find: it tries all the groups, then halves of a batch that fails."""
    found: set[Edit] = set()
    waiting = [groups] if groups else []
    for tries, batch in enumerate(waiting):  # The loop also visits the halves that it appends.
        if tries == _MAX_TRIES:
            break
        if is_harmless(wider := found.union(*batch)):
            found = wider
        elif len(batch) > 1:
            waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return found


def _applied(old: Sequence[str], new: Sequence[str], edits: Sequence[Edit], chosen: set[Edit]) -> str:
    lines = list(old)
    for edit in reversed(edits):
        if edit in chosen:
            lines[edit.old.start : edit.old.stop] = new[edit.new.start : edit.new.stop]
    return "\n".join(lines)
