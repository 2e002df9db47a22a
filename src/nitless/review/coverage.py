"""How much of a change was read. A review that missed something is never complete."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from nitless.core.change import Change, FileDiff, FileOutcome
from nitless.core.finding import FindingSource
from nitless.core.text import clip, count
from nitless.git.file_kinds import is_source_name
from nitless.review.engine.result import EngineResult
from nitless.review.input import ReviewInput

_MAX_NAMED = 5


class Coverage(Struct, frozen=True):
    files: tuple[FileOutcome, ...]
    gaps: tuple[str, ...]  # What was missed, in words for the user.
    settles: tuple[FindingSource, ...]  # The sources that read all they should, so that their silence means a fix.


def coverage_of(
    job: ReviewInput, reading: EngineResult, focus: Collection[str] | None, obstacle: str | None
) -> Coverage:
    """`focus` names the files that had to be read, if not all. `obstacle` says why no model was asked."""
    files = (*(_outcome(file, focus, obstacle, reading.unread) for file in job.change.files), *job.change.left_out)
    failed = [file for file in files if file.state == "failed"]
    needs_model = any(file.hunks and (focus is None or file.path in focus) for file in job.change.files)
    flaws = [obstacle] if obstacle and needs_model else reading.flaws
    gaps = [*flaws, _not_read(failed, flaws)] if failed else flaws

    settles: tuple[FindingSource, ...] = ("secret",)
    if not _bears_on_open_finding(failed, job):  # Else one data file would keep every finding open for good.
        if not flaws:
            settles += ("model", "structure")
        elif not job.model:  # No later review would be more complete than this structural pass.
            settles += ("structure",)
    return Coverage(tuple(sorted(files, key=lambda file: file.path)), tuple(gaps), settles)


def why_unseen(change: Change) -> str | None:
    """What a complete review leaves unseen that could still run. What `ignore` names was left out on purpose."""
    skipped = [file.path for file in change.left_out if file.reason not in ("ignored", "untracked")]
    if source := next(filter(is_source_name, skipped), None):
        return f"{source} is source code that was not read"
    return None if any(file.hunks for file in change.files) else "it has nothing to read"


def _not_read(failed: Sequence[FileOutcome], flaws: Collection[str]) -> str:
    """Names the files, each with its reason unless that has been given."""
    names = [
        clip(file.path, 200) + ("" if file.reason in flaws else f" ({file.reason})") for file in failed[:_MAX_NAMED]
    ]
    more = f" and {len(failed) - _MAX_NAMED:,} more" if failed[_MAX_NAMED:] else ""
    return f"{count(len(failed), 'file')} could not be read: {', '.join(names)}{more}"


def _bears_on_open_finding(failed: Sequence[FileOutcome], job: ReviewInput) -> bool:
    found = [posted.finding for posted in job.history.posted if posted.state == "open"]
    paths = {finding.file for finding in found} | {finding.cause.file for finding in found if finding.cause}
    return any(file.path in paths for file in failed)


def _outcome(
    file: FileDiff, focus: Collection[str] | None, obstacle: str | None, unread: dict[str, str]
) -> FileOutcome:
    if not file.hunks:
        return FileOutcome(file.path, "skipped", _why_no_lines(file))
    if focus is not None and file.path not in focus:
        return FileOutcome(file.path, "reviewed", "unchanged since the last review")
    if obstacle:
        return FileOutcome(file.path, "skipped", obstacle.partition(",")[0])
    if file.path in unread:
        return FileOutcome(file.path, "failed", unread[file.path])
    return FileOutcome(file.path, "reviewed")


def _why_no_lines(file: FileDiff) -> str:
    if file.status == "renamed":
        return f"renamed from {file.old_path}, no edits"
    if file.status == "modified":
        return "only its encoding changed" if file.old_mode == file.new_mode else f"mode is now {file.new_mode}"
    return "deleted" if file.status == "deleted" else "empty file"
