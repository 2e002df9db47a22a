"""Build the changes that quality.py reviews.

quality.jsonl is in the format of `nitless eval`, and holds only commit ids, paths and line numbers. All text comes
from the clones and from AACR-Bench's own file. A line's `source` says how its change is built.
"""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nitless.core.change import Description
from nitless.core.errors import UsageError
from nitless.core.text import decode
from nitless.evaluation.cases import Case, Label, read_cases
from nitless.evaluation.sources import CaseLocator, CaseUnavailable, LocatedCase
from nitless.git.local import FIXED_IDENTITY
from nitless.git.repo import Repo

CHANGES_FILE = Path(__file__).with_name("quality.jsonl")
BUG, CALLER, PULL = "escaped bug", "forgotten caller", "AACR-Bench"


class AacrComment(Struct):
    path: str
    from_line: int
    to_line: int
    category: str
    note: str


class AacrSample(Struct):
    target_commit: str
    comments: list[AacrComment]


def build_changes(file: Path, aacr_file: Path, sources: CaseLocator) -> list[LocatedCase]:
    aacr_labels = read_aacr(aacr_file)
    changes = []
    for case in read_cases(file):
        if case.source == PULL:
            if case.head not in aacr_labels:
                raise UsageError(f"{aacr_file} lacks {case.source_url}. Take positive_samples.json at commit 540dd9b.")
            changes.append(locate(sources, replace(case, labels=aacr_labels[case.head])))
        elif case.source == CALLER:
            changes.append(without_the_callers_edit(locate(sources, case)))
        else:
            changes.append(with_fix_titles(locate(sources, case)))
    return changes


def read_aacr(file: Path) -> dict[str, tuple[Label, ...]]:
    """The labels of each pull request, by its head."""
    try:
        samples = msgspec.json.decode(file.read_bytes(), type=list[AacrSample])
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{file} cannot be read as AACR-Bench's positive_samples.json: {error}") from error
    return {
        sample.target_commit: tuple(Label(c.path, c.from_line, c.to_line, c.category, c.note) for c in sample.comments)
        for sample in samples
    }


def locate(sources: CaseLocator, case: Case) -> LocatedCase:
    try:
        return sources.locate(case)
    except CaseUnavailable as error:
        command = f"git clone --mirror https://github.com/{case.repo} {case.repo.replace('/', '+')}"
        raise UsageError(f"{case.name} is missing. In the folder of clones, run: {command}") from error


def with_fix_titles(located: LocatedCase) -> LocatedCase:
    labels = tuple(replace(label, text=subject(located.repo, label.fixed_by)) for label in located.case.labels)
    return replace(located, case=replace(located.case, labels=labels))


def without_the_callers_edit(located: LocatedCase) -> LocatedCase:
    """The labelled file stays as it was in the base, so the real commit serves as the later fix."""
    repo, case, revisions = located.repo, located.case, located.revisions
    path = case.labels[0].path
    old = repo.entries(revisions.base, [path])[path]
    title = subject(repo, revisions.head)
    repo.run("read-tree", revisions.head)
    repo.run("update-index", "--cacheinfo", f"{old.mode},{old.blob},{path}")
    tree = decode(repo.run("write-tree")).strip()
    head = decode(repo.run("commit-tree", tree, "-p", revisions.base, "-m", title, env=FIXED_IDENTITY)).strip()
    text = "The change breaks these calling lines, which it did not update."
    labels = tuple(replace(label, text=text, fixed_by=revisions.head) for label in case.labels)
    return replace(
        located,
        case=replace(case, labels=labels),
        revisions=replace(revisions, head=head),
        description=Description(title),
    )


def subject(repo: Repo, commit: str) -> str:
    return decode(repo.run("log", "-1", "--format=%s", commit)).strip()
