"""Find merged changes that a later fix had to mend, by blaming the lines that the fix rewrote."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from nitless.core.change import Change, Description, FileDiff, Revisions
from nitless.core.ignore import Ignored
from nitless.core.text import decode, printable
from nitless.evaluation.cases import Case, Label
from nitless.git.diff import read_change
from nitless.git.repo import Repo

MAX_FIX_LINES = 40
MAX_CHANGE_LINES = 1000
FIXES_A_CASE = 10  # How far to look on for surer labels, once there are enough.
DAY = 86_400
# How long before its fix a change may be: if the fix names it, and if only blame points to it.
NAMED_AGE, BLAMED_AGE = 730 * DAY, 90 * DAY

_FIX = re.compile(r"\b(fix(e[sd])?|(bug|hot)fix|bug|regression|crash(es)?|panic|leak|deadlock|race)\b", re.I)
_CHORE = re.compile(
    r"\b(typos?|spelling|docs?|documentation|comments?|readme|lint\w*|tests?|testing|ci|build|compil\w+|warnings?"
    r"|format(ting)?|style|chore|deps|bump|revert|flaky|refactor|clean ?up|feat|changelog)\b",
    re.I,
)
_COSMETIC = re.compile(r"\b(typos?|docs?|lint\w*|tests?|format(ting)?|style|rename|bump|revert)\b", re.I)
_CUE = re.compile(r"\b(regress\w*|introduced|broke\w*|caused by|follow.?up|fixes: [0-9a-f]{7})", re.I)
_NOT_PRODUCT = re.compile(
    r"(?i:(^|[/_.-])(tests?|specs?|testdata|fixtures?|docs?|examples?|snap)([/_.-]|$)|^\.|^(ci|packaging)/"
    r"|\.(md|rst|txt|json|ya?ml|toml|cfg|ini|mod|xml|gradle)$)|Tests?\.\w+$"
)
_NOT_CODE = re.compile(r"\W*$|\s*(//|/\*|\*\s|#\s|--\s|(import|from|using|use|#include)\s)")
_BLAMED_LINE = re.compile(r"^([0-9a-f]{40,64}) (\d+) \d+.*\n(?:(?!filename ).*\n)*filename (.*)$", re.MULTILINE)
_PULL_NUMBER = re.compile(r"(?:\(|pull request )#(\d+)")
_MERGE_REQUEST = re.compile(r"See merge request \S*!(\d+)")
_MENTION = re.compile(r"(?:[#!]|/pull/)(\d+)")


class Commit(Struct, frozen=True):
    """One step of the main line: a commit, a squashed pull request, or a merge with all that it brought."""

    id: str
    parent: str
    time: int
    message: str

    @property
    def title(self) -> str:
        subject, *body = [line for line in self.message.splitlines() if line.strip()] or [""]
        return printable(body[0] if body and subject.startswith("Merge ") else subject)

    def names(self, other: "Commit") -> bool:
        """By its id, or by the number of its pull request."""
        if other.id[:7] in self.message:
            return True
        numbers = _PULL_NUMBER.findall(other.message.partition("\n")[0])[-1:] or _MERGE_REQUEST.findall(other.message)
        return bool(numbers) and numbers[0] in _MENTION.findall(self.message)


def mine(
    repo: Repo, tip: str, ignored: Ignored, *, wanted: int, depth: int, progress: Callable[[str], None]
) -> list[Case]:
    """Changes that their fix names give the surest labels, so they come first."""
    commits = {commit.id: commit for commit in _main_line(repo, tip, depth)}
    fixes = [c for c in commits.values() if _FIX.search(c.title) and not _CHORE.search(c.title)]
    found: defaultdict[Commit, list[Label]] = defaultdict(list)
    named: set[Commit] = set()
    for tried, fix in enumerate(sorted(fixes, key=lambda commit: not _CUE.search(commit.message))):
        if len(named) >= wanted or (len(found) >= wanted and tried >= wanted * FIXES_A_CASE):
            break
        progress(f"Tracing fix {tried + 1} to its cause: {len(found)} found")
        if traced := _trace(repo, fix, commits, ignored):
            cause, labels = traced
            found[cause] += labels
            named |= {cause} if labels[0].origin == "named" else set()
    return [
        Case(base=cause.parent, head=cause.id, title=cause.title, source="history", labels=tuple(found[cause]))
        for cause in sorted(found, key=lambda cause: (cause not in named, -cause.time))[:wanted]
    ]


def _main_line(repo: Repo, tip: str, depth: int) -> Iterator[Commit]:
    log = repo.run("log", "-z", "--first-parent", f"--max-count={depth}", "--format=%H%n%P%n%ct%n%B", tip)
    for record in decode(log).split("\0")[:-1]:
        commit, parents, time, message = record.split("\n", 3)
        if parents:
            yield Commit(commit, parents.split()[0], int(time or 0), message)


def _trace(repo: Repo, fix: Commit, commits: dict[str, Commit], ignored: Ignored) -> tuple[Commit, list[Label]] | None:
    files = [file for file in _change(repo, fix, ignored).files if not _NOT_PRODUCT.search(file.path)]
    if not 0 < _size(files) <= MAX_FIX_LINES:
        return None
    named = [commit for commit in commits.values() if commit.id != fix.id and _may_name(fix, commit)]
    oldest = min([fix.time - BLAMED_AGE, *(commit.time - 1 for commit in named)])
    places: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
    for file in files:
        for commit, path, line in _blame(repo, fix, file.old_path, _mended_lines(file, bool(named)), oldest):
            places[commit].append((path, line))
    cause = max((commit for commit in named if commit.id in places), key=lambda c: len(places[c.id]), default=None)
    origin = "named" if cause else "blame"
    if cause is None and len(places) == 1 and not named:
        cause = commits.get(next(iter(places)))
    if cause is None or cause.time <= oldest or (origin == "blame" and _COSMETIC.search(cause.title)):
        return None
    change = _change(repo, cause, ignored)
    if _size(list(change.files)) > MAX_CHANGE_LINES:
        return None
    written = {(file.path, line) for file in change.files for line in _new_code(file)}
    labels = [
        Label(path, first, last, "Code Defect", fix.title, fix.id, origin)
        for path, first, last in _runs(sorted(written.intersection(places[cause.id])))
    ]
    return (cause, labels) if labels else None


def _may_name(fix: Commit, commit: Commit) -> bool:
    return 0 <= fix.time - commit.time < NAMED_AGE and fix.names(commit)


def _change(repo: Repo, commit: Commit, ignored: Ignored) -> Change:
    return read_change(repo, Revisions(commit.parent, commit.id, commit.parent), Description(), ignored)


def _size(files: list[FileDiff]) -> int:
    return sum(1 for file in files for _ in file.changed_lines())


def _new_code(file: FileDiff) -> Iterator[int]:
    """The added lines, but for those that the change only moved or indented: their bug is older."""
    before = {line.text.strip() for line in file.changed_lines() if line.old}
    return (line.new for line in file.changed_lines() if line.new and line.text.strip() not in before)


def _mended_lines(file: FileDiff, with_neighbours: bool) -> list[int]:
    """Old lines of code that the fix rewrote. A fix that only adds lines points at the code around them."""
    lines = []
    for hunk in file.hunks:
        kept = {line.text.strip() for line in hunk.lines if line.sign == "+"}
        rewritten = [line for line in hunk.lines if line.sign == "-" and line.text.strip() not in kept]
        lines += rewritten or list(hunk.lines if with_neighbours else ())
    return [line.old for line in lines if line.old and not _NOT_CODE.match(line.text)]


def _blame(repo: Repo, fix: Commit, path: str, lines: list[int], oldest: int) -> list[tuple[str, str, int]]:
    """For each line, the commit that wrote it, and its path and number then."""
    if not lines:
        return []
    options = ("-w", "--first-parent", "--line-porcelain", f"--since=@{max(oldest, 0)} +0000")
    ranges = (f"-L{line},{line}" for line in lines)
    result = repo.attempt("-c", "core.quotePath=false", "blame", *options, *ranges, fix.parent, "--", path)
    return [(commit, name, int(line)) for commit, line, name in _BLAMED_LINE.findall(decode(result.stdout))]


def _runs(places: list[tuple[str, int]]) -> Iterator[tuple[str, int, int]]:
    for (path, _), run in itertools.groupby(enumerate(places), key=lambda item: (item[1][0], item[1][1] - item[0])):
        lines = [line for _, (_, line) in run]
        yield path, lines[0], lines[-1]
