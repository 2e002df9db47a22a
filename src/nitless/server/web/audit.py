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


async def show(visit: PageRequest) -> Response:
    rows = await visit.store.read(audit.page, _visible(visit), before=visit.number("before"), limit=PAGE_SIZE + 1)
    return visit.page("audit.html", rows=rows[:PAGE_SIZE], has_more=len(rows) > PAGE_SIZE)


async def export(visit: PageRequest) -> Response:
    where = _visible(visit)

    async def lines() -> AsyncIterator[str]:
        yield _csv([_COLUMNS])
        before = None
        while rows := await visit.store.read(audit.page, where, before=before, limit=_BATCH):
            yield _csv([(moment(row.at), row.actor, row.action, row.detail, row.site, row.repo) for row in rows])
            before = rows[-1].id

    headers = {"Content-Disposition": 'attachment; filename="nitless-audit.csv"'}
    return StreamingResponse(lines(), headers=headers, media_type="text/csv")


def _visible(visit: PageRequest) -> sa.ColumnElement[bool]:
    """As in `Viewer.may_set`."""
    repo = audit.audit.c.repo
    return sa.or_(repo == "", repo.endswith("*"), is_visible(audit.audit, visit.viewer.repos))


def _csv(rows: list[tuple[str, ...]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(printable(cell)) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
