"""Choose what a model reads for a change."""

from collections.abc import Collection

from nitless.core.change import Change
from nitless.core.context import Context, Excerpt, Part
from nitless.core.settings import Settings
from nitless.git.repo import Repo


def gather(
    repo: Repo,
    change: Change,
    settings: Settings,
    tokens: int,
    focus: Collection[str] | None = None,
    shown_docs: Collection[str] = (),
) -> Context:
    excerpts = []
    for file in change.files:
        if file.hunks and (focus is None or file.path in focus):
            rows = [
                f"old {line.old}- {line.text}" if line.sign == "-" else f"{line.new}{line.sign} {line.text}"
                for hunk in file.hunks
                for line in hunk.lines
            ]
            excerpts.append(Excerpt("diff", file.path, file.status, "\n".join(rows)))
    return Context((Part(tuple(excerpts)),) if excerpts else ())
