"""What a change touches: its definitions and the files that use them."""

import re
from collections.abc import Sequence

from nitless.core.context import AffectedDefinition
from nitless.core.text import clip, count
from nitless.publish.markdown import MarkdownStyle, blocks, rows_that_fit
from nitless.publish.sanitise import code_span

_MAX_DRAWN = 6
_MAX_CALLERS = 4
_LIST_CHARS = 5000
_HOW = {"signature": "signature changed", "body": "body changed"}


def impact_text(touched: Sequence[AffectedDefinition], style: MarkdownStyle, room: int) -> str:
    ordered = sorted(touched, key=lambda entry: not entry.uses)
    rows = [_row(entry, style) for entry in ordered]
    used = [entry for entry in ordered if entry.uses][:_MAX_DRAWN]
    diagram = _mermaid(used) if used and style.capabilities.mermaid else ""
    return blocks(diagram, rows_that_fit(rows, min(room - len(diagram), _LIST_CHARS), "definition"))


def _row(entry: AffectedDefinition, style: MarkdownStyle) -> str:
    row = f"- {code_span(clip(entry.name, 100))}: {_HOW.get(entry.how, entry.how)}"
    if not entry.uses:
        return row
    places = ", ".join(map(style.link, entry.uses[:2]))
    return f"{row}; {count(max(entry.use_count, len(entry.uses)), 'use')} outside the diff, such as {places}"


def _mermaid(touched: Sequence[AffectedDefinition]) -> str:
    files: dict[str, str] = {}
    rows = ["graph LR"]
    for number, entry in enumerate(touched):
        rows.append(f'  d{number}(["{_label(entry.name)}"])')
        for path in list(dict.fromkeys(site.file for site in entry.uses))[:_MAX_CALLERS]:
            node = files.setdefault(path, f"f{len(files)}")
            rows.append(f'  {node}["{_label(path)}"] --> d{number}')
    return "\n".join(["```mermaid", *rows, "```"])


def _label(text: str) -> str:
    return re.sub(r"[^\w./ -]", " ", text)[-50:]
