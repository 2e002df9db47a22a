"""Fit rule files into a budget. Review rules come first, and build instructions last."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.context import Excerpt, RuleFile
from nitless.core.text import clip

CUT_NOTE = "\n[Parts of this file are left out.]"
_SHORTEST_CUT = 400  # In characters. A shorter piece of a file would tell the model nothing.
_HEADING = re.compile(r"(#{1,6})[ \t]")
_ABOUT_REVIEWS = re.compile(r"\breview", re.IGNORECASE)
_ABOUT_RULES = re.compile(r"\b(?:rules?|conventions?|style|guidelines?|standards?|security)\b", re.IGNORECASE)
_ABOUT_BUILDS = re.compile(
    r"\b(?:build(?:ing)?|set ?up|install\w*|commands?|scripts|run(?:ning)?|deploy\w*|releas\w+|prerequisites"
    r"|getting started|quick ?start|(?:dev|development|local) environment|troubleshooting)\b",
    re.IGNORECASE,
)


class Priority(IntEnum):
    """The order in which rules get room."""

    REVIEW = 0
    GENERAL = 1
    BUILD = 2


class RuleText(Struct, frozen=True):
    """What one file says about the changed files below `folder`."""

    path: str
    folder: str
    why: str
    text: str
    priority: Priority


class _Section(Struct):
    priority: Priority
    text: str
    kept: str = ""


def fit(rules: Sequence[RuleText], room: int) -> tuple[list[Excerpt], list[RuleFile]]:
    """`room` is in characters. Within one priority, short files stay whole and the long ones share what is left."""
    shown, shown_as = _without_copies(rules)
    sections = {path: list(_sections(each)) for path, each in shown.items()}
    for priority in Priority:
        groups = [group for own in sections.values() if (group := [s for s in own if s.priority == priority])]
        for index, group in enumerate(sorted(groups, key=lambda group: sum(len(section.text) for section in group))):
            room -= _keep(group, min(room, max(room // (len(groups) - index), _SHORTEST_CUT)))
    excerpts, outcomes = [], {}
    for path, each in shown.items():
        text = "".join(section.kept for section in sections[path])
        if text == each.text:
            outcomes[path] = RuleFile(path, "read")
            excerpts.append(Excerpt("conventions", path, each.why, text))
        elif text:
            outcomes[path] = RuleFile(path, "cut")
            excerpts.append(Excerpt("conventions", path, f"{each.why}, cut", text.rstrip() + CUT_NOTE))
        else:
            outcomes[path] = RuleFile(path, "not_read", "other rules filled the budget")
    return excerpts, [replace(outcomes[original], path=path) for path, original in shown_as.items()]


def _without_copies(rules: Sequence[RuleText]) -> tuple[dict[str, RuleText], dict[str, str]]:
    """The rules to show, by path, and for each path the file that is shown for it: itself, or one with its text."""
    shown: dict[str, RuleText] = {}
    shown_as: dict[str, str] = {}
    first_with: dict[tuple[str, str], str] = {}
    for each in rules:
        original = shown_as.setdefault(each.path, first_with.setdefault((each.folder, each.text), each.path))
        first = shown.setdefault(original, each)
        if first.folder != each.folder:  # Two folders import one file.
            first = replace(first, why=clip(f"{first.why}; {each.why}", 300))
        shown[original] = replace(first, priority=min(first.priority, each.priority))
    return shown, shown_as


def _keep(sections: Sequence[_Section], room: int) -> int:
    """Keeps as much of the sections as fits, in order, and returns its length."""
    left = room
    for section in sections:
        if len(section.text) > left:
            section.kept = clip(section.text, left - 1) + "\n" if left >= _SHORTEST_CUT else ""
            return room - left + len(section.kept)
        section.kept = section.text
        left -= len(section.text)
    return room - left


def _sections(rules: RuleText) -> Iterator[_Section]:
    """Splits Markdown at its headings. A section whose heading suggests no priority gets its parent section's."""
    above = [(0, rules.priority)]
    lines: list[str] = []
    in_code = False
    for line in rules.text.splitlines(keepends=True):
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        if not in_code and (heading := _HEADING.match(line)):
            if lines:
                yield _Section(above[-1][1], "".join(lines))
            level, lines = len(heading[1]), []
            above = [each for each in above if each[0] < level]
            above.append((level, _priority(line, above[-1][1], rules.priority)))
        lines.append(line)
    yield _Section(above[-1][1], "".join(lines))


def _priority(heading: str, inherited: Priority, of_file: Priority) -> Priority:
    if of_file != Priority.GENERAL:
        return of_file
    if inherited == Priority.REVIEW or _ABOUT_REVIEWS.search(heading):
        return Priority.REVIEW
    if _ABOUT_RULES.search(heading):
        return Priority.GENERAL
    return Priority.BUILD if _ABOUT_BUILDS.search(heading) else inherited
