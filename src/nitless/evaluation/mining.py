"""Find merged changes whose bugs were fixed later, by blaming the lines that the fix rewrote."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct

from nitless.core.change import Description, FileDiff, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.core.text import decode, printable
from nitless.evaluation.cases import Case, Label
from nitless.git.diff import read_change
from nitless.git.repo import Repo

MAX_FIX_LINES = 40
MAX_CHANGE_LINES = 1000
FIXES_PER_CASE = 10  # Once enough cases are found, stop after tracing this many fixes for each wanted case.
DAY = 86_400
# The longest time from a change to its fix: when the fix's message names it, and when only blame points to it.
NAMED_AGE, BLAMED_AGE = 730 * DAY, 90 * DAY

_FIX = re.compile(r"\b(fix(e[sd])?|(bug|hot)fix|bug|regression|crash(es)?|panic|leak|deadlock|race)\b", re.I)
_CHORE = re.compile(
    r"\b(typos?|spelling|docs?|documentation|comments?|readme|lint\w*|tests?|testing|ci|build|compil\w+|warnings?"
    r"|format(ting)?|style|chore|deps|bump|revert|flaky|refactor|clean ?up|feat|changelog)\b",
    re.I,
)
_COSMETIC = re.compile(r"\b(typos?|docs?|lint\w*|tests?|format(ting)?|style|rename|bump|revert)\b", re.I)
_NAMES_A_CAUSE = re.compile(r"\b(regress\w*|introduced|broke\w*|caused by|follow.?up|fixes: [0-9a-f]{7})", re.I)
_NOT_PRODUCT = re.compile(
    r"(?i:(^|[/_.-])(tests?|specs?|testdata|fixtures?|docs?|examples?|snap)([/_.-]|$)|^\.|^(ci|packaging)/"
    r"|\.(md|rst|txt|json|ya?ml|toml|cfg|ini|mod|xml|gradle)$)|Tests?\.\w+$"
)
_NOT_CODE = re.compile(r"\W*$|\s*(//|/\*|\*\s|#\s|--\s|(import|from|using|use|#include)\s)")
_BLAMED_LINE = re.compile(r"^([0-9a-f]{40,64}) (\d+) \d+.*\n(?:(?!filename ).*\n)*filename (.*)$", re.MULTILINE)
_PULL_NUMBER = re.compile(r"(?:\(|pull request )#(\d+)")
_MERGE_REQUEST = re.compile(r"See merge request \S*!(\d+)")
_MENTIONED_NUMBER = re.compile(r"(?:[#!]|/pull/)(\d+)")
_MENTIONED_ID = re.compile(r"\b([0-9a-f]{7})[0-9a-f]*\b")

FileLine = tuple[str, int]  # A path and a line number.


class MainLineCommit(Struct, frozen=True):
    """One step of the main line: a commit, a squashed pull request, or a merge with all that it brought."""

    id: str
    parent: str
    time: int
    message: str

    @property
    def title(self) -> str:
        subject, *body = [line for line in self.message.splitlines() if line.strip()] or [""]
        return printable(body[0] if body and subject.startswith("Merge ") else subject)

    @property
    def pull_number(self) -> str | None:
        numbers = _PULL_NUMBER.findall(self.message.partition("\n")[0])[-1:] or _MERGE_REQUEST.findall(self.message)
        return numbers[0] if numbers else None


class MainLine:
    """The first-parent history, indexed by commit id, short id and pull request number."""

    def __init__(self, commits: Iterable[MainLineCommit]) -> None:
        self.commits = {commit.id: commit for commit in commits}
        self._by_short_id: defaultdict[str, list[MainLineCommit]] = defaultdict(list)
        self._by_number: defaultdict[str | None, list[MainLineCommit]] = defaultdict(list)
        for commit in self.commits.values():
            self._by_short_id[commit.id[:7]].append(commit)
            self._by_number[commit.pull_number].append(commit)

    def named_by(self, fix: MainLineCommit) -> list[MainLineCommit]:
        """Earlier changes that its message names, by id or by the number of their pull request."""
        named = [commit for start in _MENTIONED_ID.findall(fix.message) for commit in self._by_short_id[start]]
        named += [commit for number in _MENTIONED_NUMBER.findall(fix.message) for commit in self._by_number[number]]
        return [commit for commit in named if commit != fix and 0 <= fix.time - commit.time < NAMED_AGE]


def mine(
    repo: Repo, tip: str, ignored: IgnoreRules, *, wanted: int, depth: int, progress: Callable[[str], None]
) -> list[Case]:
    """Changes that their fix names give the surest labels, so they come first."""
    main_line = MainLine(_read_main_line(repo, tip, depth))
    fixes = [c for c in main_line.commits.values() if _FIX.search(c.title) and not _CHORE.search(c.title)]
    found: defaultdict[MainLineCommit, list[Label]] = defaultdict(list)
    named: set[MainLineCommit] = set()
    for tried, fix in enumerate(sorted(fixes, key=lambda commit: not _NAMES_A_CAUSE.search(commit.message))):
        if len(named) >= wanted or (len(found) >= wanted and tried >= wanted * FIXES_PER_CASE):
            break
        progress(f"Tracing fix {tried + 1} to its cause: {len(found)} found")
        if traced := _trace(repo, fix, main_line, ignored):
            cause, labels = traced
            found[cause] += labels
            if labels[0].origin == "named":
                named.add(cause)
    return [
        Case(base=cause.parent, head=cause.id, title=cause.title, source="history", labels=tuple(found[cause]))
        for cause in sorted(found, key=lambda cause: (cause not in named, -cause.time))[:wanted]
    ]


def _read_main_line(repo: Repo, tip: str, depth: int) -> Iterator[MainLineCommit]:
    log = repo.run("log", "-z", "--first-parent", f"--max-count={depth}", "--format=%H%n%P%n%ct%n%B", tip)
    for record in decode(log).split("\0")[:-1]:
        commit, parents, time, message = record.split("\n", 3)
        if parents:
            yield MainLineCommit(commit, parents.split()[0], int(time or 0), message)


def _trace(
    repo: Repo, fix: MainLineCommit, main_line: MainLine, ignored: IgnoreRules
) -> tuple[MainLineCommit, list[Label]] | None:
    """The change that caused the fixed bug, with labels on the faulty lines as that change wrote them."""
    files = [file for file in _changed_files(repo, fix, ignored) if not _NOT_PRODUCT.search(file.path)]
    if not 0 < sum(1 for file in files for _ in file.changed_lines()) <= MAX_FIX_LINES:
        return None
    named = main_line.named_by(fix)
    oldest = min([fix.time - BLAMED_AGE, *(commit.time - 1 for commit in named)])
    blamed: defaultdict[str, list[FileLine]] = defaultdict(list)
    for file in files:
        for commit, place in _blame(repo, fix, file.old_path, _fixed_lines(file, bool(named)), oldest):
            blamed[commit].append(place)
    cause = _most_blamed(named, blamed) if named else _sole_author(main_line, blamed)
    if cause is None or cause.time <= oldest:
        return None
    written = {(file.path, line) for file in _changed_files(repo, cause, ignored) for line in _new_code(file)}
    labels = [
        Label(path, first, last, "Code Defect", fix.title, fix.id, "named" if named else "blame")
        for path, first, last in _line_ranges(sorted(written.intersection(blamed[cause.id])))
    ]
    return (cause, labels) if labels else None


def _most_blamed(named: list[MainLineCommit], blamed: Mapping[str, list[FileLine]]) -> MainLineCommit | None:
    return max((commit for commit in named if commit.id in blamed), key=lambda c: len(blamed[c.id]), default=None)


def _sole_author(main_line: MainLine, blamed: Mapping[str, list[FileLine]]) -> MainLineCommit | None:
    """Blame alone is weak evidence, so it must point to one change, which did more than tidy up."""
    cause = main_line.commits.get(next(iter(blamed))) if len(blamed) == 1 else None
    return cause if cause and not _COSMETIC.search(cause.title) else None


def _changed_files(repo: Repo, commit: MainLineCommit, ignored: IgnoreRules) -> tuple[FileDiff, ...]:
    """Nothing, if the change is too large to make a case, or cannot be read whole."""
    revisions = Revisions(commit.parent, commit.id, commit.parent)
    change = read_change(repo, revisions, Description(), ignored, max_lines=MAX_CHANGE_LINES)
    return () if any(file.state == "failed" for file in change.left_out) else change.files


def _new_code(file: FileDiff) -> Iterator[int]:
    """The added lines, except those that the change only moved or indented: their bug is older."""
    before = {line.text.strip() for line in file.changed_lines() if line.old}
    return (line.new for line in file.changed_lines() if line.new and line.text.strip() not in before)


def _fixed_lines(file: FileDiff, with_neighbours: bool) -> list[int]:
    """Old lines of code that the fix rewrote. A fix that only adds lines points at the code around them."""
    lines = []
    for hunk in file.hunks:
        kept = {line.text.strip() for line in hunk.lines if line.sign == "+"}
        rewritten = [line for line in hunk.lines if line.sign == "-" and line.text.strip() not in kept]
        lines += rewritten or list(hunk.lines if with_neighbours else ())
    return [line.old for line in lines if line.old and not _NOT_CODE.match(line.text)]


def _blame(repo: Repo, fix: MainLineCommit, path: str, lines: list[int], oldest: int) -> list[tuple[str, FileLine]]:
    """For each line, the commit that wrote it, and its place then."""
    if not lines:
        return []
    options = ("-w", "--first-parent", "--line-porcelain", f"--since=@{max(oldest, 0)} +0000")
    ranges = (f"-L{line},{line}" for line in lines)
    result = repo.attempt("-c", "core.quotePath=false", "blame", *options, *ranges, fix.parent, "--", path)
    return [(commit, (name, int(line))) for commit, line, name in _BLAMED_LINE.findall(decode(result.stdout))]


def _line_ranges(locations: list[FileLine]) -> list[tuple[str, int, int]]:
    """Sorted places, with neighbouring lines joined: a path, a first line and a last line."""
    runs: list[tuple[str, int, int]] = []
    for path, line in locations:
        if runs and runs[-1][0] == path and runs[-1][2] == line - 1:
            runs[-1] = (path, runs[-1][1], line)
        else:
            runs.append((path, line, line))
    return runs
