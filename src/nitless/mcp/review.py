"""Review local work for a coding agent: with the configured model, or with the agent as the model."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from nitless.config.layers import SettingsLayers
from nitless.core.report import Report
from nitless.core.text import count
from nitless.git.local import open_clone
from nitless.net.client import new_client
from nitless.publish.agent_text import HOW_TO_FIX, findings_text, one_line
from nitless.publish.markdown import blocks, rows_that_fit
from nitless.review.input import ReviewInput
from nitless.review.runtime import Runtime
from nitless.review.target import local_target

PAGE_CHARS = 30_000  # Agents cut a tool's result at about 10,000 tokens or more.
_ROOM = 12_000


@asynccontextmanager
async def open_review(
    folder: Path, layers: SettingsLayers, base: str | None, paths: Sequence[str]
) -> AsyncIterator[tuple[ReviewInput, Runtime]]:
    with open_clone(folder) as clone:
        review = await asyncio.to_thread(local_target, clone, layers, base, None, paths=tuple(paths))
        async with new_client() as http:
            yield review, Runtime(layers=layers, env=os.environ, http=http, cache_reports=True)


def request_pages(requests: Sequence[str]) -> list[str]:
    """The requests in pieces that fit a tool's result. Each ends by saying what to call next."""
    pieces = [(number, piece) for number, request in enumerate(requests, 1) for piece in _split(request)]
    answers = "your JSON answer" if len(requests) == 1 else f"one JSON answer for each of the {len(requests)} requests"
    last_step = f"Do not reply with the JSON. Call `review` with the same arguments, and `answers` listing {answers}."
    return [
        blocks(
            f"You are the reviewer. This is page {page} of {len(pieces)}, from request {number} of {len(requests)}.",
            piece,
            last_step if page == len(pieces) else f"Read on: call `review` with `page` {page + 1}.",
        )
        for page, (number, piece) in enumerate(pieces, 1)
    ]


def _split(text: str) -> Iterator[str]:
    while len(text) > PAGE_CHARS:
        end = text.rfind("\n", 0, PAGE_CHARS) + 1 or PAGE_CHARS
        yield text[:end]
        text = text[end:]
    yield text


def report_text(report: Report) -> str:
    new = report.findings + report.withheld
    counts = f"{count(len(new), 'new finding')}, {len(report.still_open)} still open, {len(report.fixed)} fixed"
    model = f" Model: {report.model}{f' at {report.host}' if report.host else ''}." if report.model else ""
    notes = [f"{file.path} was not read: {file.reason}" for file in report.files if file.state == "failed"]
    notes += [f"Dropped `{each.title}`: {each.detail or each.reason.replace('_', ' ')}" for each in report.dropped]
    rows = [f"Note: {one_line(note)}" for note in (*report.notices, *notes)]
    return blocks(
        one_line(f"Review {report.status}{f' ({report.reason})' if report.reason else ''}: {counts}.{model}", 1500),
        HOW_TO_FIX if report.open_findings else "",
        f"New:\n{findings_text(new, _ROOM)}" if new else "",
        f"Still open:\n{findings_text(report.still_open, _ROOM // 2)}" if report.still_open else "",
        rows_that_fit(rows, _ROOM // 4, "note"),
    )
