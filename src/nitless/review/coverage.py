"""How much of a change was read. A review that missed something is never complete."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from nitless.core.change import Change, FileDiff, FileOutcome
from nitless.core.finding import FindingSource
from nitless.core.reason import Reason
from nitless.core.text import clip, count
from nitless.git.file_kinds import is_source_name
from nitless.review.engine.result import EngineResult
from nitless.review.input import ReviewInput

_MAX_NAMED = 5
_MASKED_CODE = "a value that was masked as a secret could also run as code"


class ModelSkip(Struct, frozen=True):
    """Why no model is asked: a short `label` for each file, and the `reason` for the report."""

    label: str
    reason: Reason


class Coverage(Struct, frozen=True):
    """What a review read, and what it missed."""

    files: tuple[FileOutcome, ...]
    gaps: tuple[Reason, ...]  # What was missed, in words for the user.
    # The sources of findings that covered the whole change. Only their earlier findings may be closed as fixed.
    complete_sources: tuple[FindingSource, ...]


def coverage_of(
    review: ReviewInput, result: EngineResult, focus: Collection[str] | None, why_no_model: ModelSkip | None
) -> Coverage:
    """`focus` names the files that had to be read, if not all. `why_no_model` is set if no model was asked."""
    files = (
        *(_outcome(file, focus, why_no_model, result) for file in review.change.files),
        *review.change.left_out,
    )
    failed = [file for file in files if file.state == "failed"]
    needs_model = any(file.hunks and (focus is None or file.path in focus) for file in review.change.files)
    flaws = [why_no_model.reason] if why_no_model and needs_model else list(map(Reason.plain, result.flaws))
    gaps = [*flaws, Reason.plain(_not_read(failed, [flaw.message for flaw in flaws]))] if failed else flaws

    complete_sources: tuple[FindingSource, ...] = ("secret", "check")
    # Unread files matter only if they affect an open finding. Otherwise one data file would keep every finding open.
    if not _affects_open_finding(failed, review):
        if not flaws:
            complete_sources += ("model", "structure")
        elif not review.model:  # No later review would be more complete than this structural pass.
            complete_sources += ("structure",)
    return Coverage(tuple(sorted(files, key=lambda file: file.path)), tuple(gaps), complete_sources)


def why_unseen(change: Change) -> str | None:
    """Why even a complete review has read too little to approve. Files under `ignore` do not count."""
    skipped = [file.path for file in change.left_out if file.reason not in ("ignored", "untracked")]
    if source := next(filter(is_source_name, skipped), None):
        return f"{source} is source code that was not read"
    return None if any(file.hunks for file in change.files) else "it has nothing to read"


def _not_read(failed: Sequence[FileOutcome], flaws: Collection[str]) -> str:
    """Names the files, grouped by reason. A reason among the `flaws` has been given already."""
    by_reason: dict[str | None, list[str]] = {}
    for file in failed[:_MAX_NAMED]:
        by_reason.setdefault(file.reason, []).append(clip(file.path, 200))
    names = [", ".join(paths) + ("" if why in flaws else f" ({why})") for why, paths in by_reason.items()]
    more = f" and {len(failed) - _MAX_NAMED:,} more" if failed[_MAX_NAMED:] else ""
    return f"{count(len(failed), 'file')} could not be read: {'; '.join(names)}{more}"


def _affects_open_finding(failed: Sequence[FileOutcome], review: ReviewInput) -> bool:
    found = [posted.finding for posted in review.history.posted if posted.state == "open"]
    paths = {finding.file for finding in found} | {finding.cause.file for finding in found if finding.cause}
    return any(file.path in paths for file in failed)


def _outcome(
    file: FileDiff, focus: Collection[str] | None, why_no_model: ModelSkip | None, result: EngineResult
) -> FileOutcome:
    if not file.hunks:
        return FileOutcome(file.path, "skipped", _why_no_lines(file))
    if file.path in result.context.masked_code and not why_no_model:
        return FileOutcome(file.path, "failed", _MASKED_CODE)
    if focus is not None and file.path not in focus:
        return FileOutcome(file.path, "reviewed", "unchanged since the last review")
    if why_no_model:
        return FileOutcome(file.path, "skipped", why_no_model.label)
    if file.path in result.unread:
        return FileOutcome(file.path, "failed", result.unread[file.path])
    return FileOutcome(file.path, "reviewed")


def _why_no_lines(file: FileDiff) -> str:
    if file.status == "renamed":
        return f"renamed from {file.old_path}, no edits"
    if file.status == "modified":
        return "only its encoding changed" if file.old_mode == file.new_mode else f"mode is now {file.new_mode}"
    return "deleted" if file.status == "deleted" else "empty file"
