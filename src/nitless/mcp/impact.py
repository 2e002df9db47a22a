"""What a local change touches and breaks, with no model."""

import os
import threading
from pathlib import Path

from msgspec import Struct

from nitless.config.folders import data_folder
from nitless.config.layers import SettingsLayers
from nitless.context.gather import gather_context
from nitless.core.context import AffectedDefinition
from nitless.core.finding import Finding
from nitless.core.text import count
from nitless.git.local import open_clone
from nitless.publish.agent_text import findings_text, one_line
from nitless.publish.markdown import blocks, rows_that_fit
from nitless.review.target import local_target
from nitless.review.type_checks import NOT_CHECKED, may_break_users

_ROOM = 5000
_HOW = {"signature": "signature changed", "body": "body changed"}


class Impact(Struct, frozen=True):
    """The definitions that a change touches, and what it certainly breaks. `limits` says what was not checked."""

    changed_files: int
    touched: tuple[AffectedDefinition, ...]
    broken: tuple[Finding, ...]
    limits: tuple[str, ...]


def change_impact(folder: Path, layers: SettingsLayers, base: str | None, *, type_check: bool) -> Impact:
    with open_clone(folder) as clone:
        review = local_target(clone, layers, base, None)
        repo, change, settings = review.repo, review.change, review.settings
        context = gather_context(repo, change, settings, settings.context_budget_tokens, focus=())
        broken, limits = context.findings, context.limits
        if type_check and settings.type_checkers and may_break_users(context):
            from nitless.checks.checkers.process import Host
            from nitless.checks.checkers.run import check_change

            host = Host(data_folder(os.environ), threading.Event(), may_install=False)
            checked = check_change(repo, change, settings, host, context)
            broken, limits = tuple(checked.findings), (*limits, *(NOT_CHECKED + gap for gap in checked.gaps))
    unread = (f"{file.path} was not read: {file.reason}." for file in change.left_out if file.state == "failed")
    return Impact(len(change.files), context.touched, broken, (*limits, *unread))


def impact_text(impact: Impact) -> str:
    notes = rows_that_fit([f"Note: {one_line(limit)}" for limit in impact.limits], _ROOM // 4, "note")
    if not impact.changed_files:
        return blocks("Nothing has changed. Pass `name` to ask about a definition, or `base` for older commits.", notes)
    rows = [_row(definition) for definition in impact.touched if definition.uses or definition.how != "added"]
    return blocks(
        f"Broken now:\n{findings_text(impact.broken, _ROOM)}"
        if impact.broken
        else "Nothing is provably broken. This does not check behaviour, so read the uses of what changed.",
        f"Changed definitions, and their possible uses outside the diff:\n{rows_that_fit(rows, _ROOM, 'definition')}"
        if rows
        else "",
        notes,
    )


def _row(definition: AffectedDefinition) -> str:
    places = [f"{use.file}:{use.line}" for use in definition.uses]
    if more := definition.use_count - len(places):
        places.append(count(more, "more use"))
    how = _HOW.get(definition.how, definition.how)
    return one_line(f"- {definition.name} in {definition.file} ({how}): {', '.join(places) or 'none found'}", 800)
