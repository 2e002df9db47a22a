"""The log of who changed, asked for or pushed what."""

import csv
import io
from collections.abc import AsyncIterator

import sqlalchemy as sa
from starlette.responses import Response, StreamingResponse

from nitless.core.text import printable
from nitless.server.web.formats import moment
from nitless.server.web.request import PageRequest
from nitless.store import audit
from nitless.store.visibility import is_visible

PAGE_SIZE = 50
_BATCH = 2000
_COLUMNS = ("time", "actor", "action", "detail", "forge", "repository")


async def show(request: PageRequest) -> Response:
    rows = await request.store.read(audit.page, _visible(request), before=request.number("before"), limit=PAGE_SIZE + 1)
    return request.render("audit.html", rows=rows[:PAGE_SIZE], has_more=len(rows) > PAGE_SIZE)


async def export(request: PageRequest) -> Response:
    where = _visible(request)

    async def lines() -> AsyncIterator[str]:
        yield _csv([_COLUMNS])
        before = None
        while rows := await request.store.read(audit.page, where, before=before, limit=_BATCH):
            yield _csv([(moment(row.at), row.actor, row.action, row.detail, row.site, row.repo) for row in rows])
            before = rows[-1].id

    headers = {"Content-Disposition": 'attachment; filename="nitless-audit.csv"'}
    return StreamingResponse(lines(), headers=headers, media_type="text/csv")


def _visible(request: PageRequest) -> sa.ColumnElement[bool]:
    """The rule of `Viewer.can_configure`, as an SQL condition."""
    repo = audit.audit.c.repo
    return sa.or_(repo == "", repo.endswith("*"), is_visible(audit.audit, request.viewer.repos))


def _csv(rows: list[tuple[str, ...]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_escape_formula(printable(cell)) for cell in row] for row in rows)
    return text.getvalue()


def _escape_formula(cell: str) -> str:
    """Quote a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
