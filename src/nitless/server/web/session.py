"""One session: its timeline as it grows, its diff, and the prompt box."""

import hashlib
import secrets

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from nitless.core.sessions import DiffChanged, LogRecord, Session, Speaker, ToolReturned
from nitless.server.web import diffs
from nitless.server.web.request import PageRequest, not_found
from nitless.service.sessions import api
from nitless.service.sessions.turns import spent_so_far
from nitless.store import audit, session_log, session_work, sessions

PAGE_SIZE = 250
CHANNEL = "web"


class Progress(Struct, frozen=True):
    """What changes between two entries of the log: the money spent, and the running command's output."""

    usd: float
    output: str

    @property
    def version(self) -> str:
        return hashlib.sha256(f"{self.usd} {self.output}".encode()).hexdigest()[:16] if self.usd or self.output else ""


async def show(request: PageRequest, status: int = 200, problem: str = "") -> Response:
    """Opens on the latest entries, however long the session is."""
    session = await _session(request)
    after = max(session.last_entry - PAGE_SIZE, 0)
    log = await request.store.read(session_log.read, session.id, after, session.last_entry - after)
    values = {"problem": problem, "key": secrets.token_hex(8), "may_act": await _may_act(request, session)}
    values["may_prompt"] = await _may_prompt(request, session)
    progress = await request.store.read(_progress, session)
    return request.render("session.html", status, session=session, log=log, progress=progress, **values)


async def show_later(request: PageRequest) -> Response:
    """The page polls for the entries after its last one, so a lost connection loses nothing."""
    session, after = await _session(request), request.number("after") or 0
    log = await request.store.read(session_log.read, session.id, after, PAGE_SIZE)
    progress = await request.store.read(_progress, session)
    if not log and (request.query("state"), request.query("progress")) == (session.state, progress.version):
        return Response(status_code=204)
    last = log[-1].number if log else after
    may_act = request.query("state") != session.state and await _may_act(request, session)
    response = request.render(
        "session_later.html", session=session, log=log, last=last, progress=progress, may_act=may_act
    )
    if any(isinstance(each.entry, DiffChanged) for each in log):
        response.headers["HX-Trigger"] = "newDiff"
    return response


async def show_earlier(request: PageRequest) -> Response:
    session, before = await _session(request), request.number("before") or 1
    after = max(before - 1 - PAGE_SIZE, 0)
    log = await request.store.read(session_log.read, session.id, after, before - 1 - after)
    return request.render("session_earlier.html", session=session, log=log)


async def show_output(request: PageRequest) -> Response:
    session, number = await _session(request), request.number("number") or 1
    match await request.store.read(session_log.read, session.id, number - 1, 1):
        case [LogRecord(entry=ToolReturned(output=output))]:
            return request.render("session_output.html", output=output)
    raise not_found()


async def show_changes(request: PageRequest) -> Response:
    session = await _session(request)
    patch = await request.store.read(session_work.diff_of, session.id)
    return request.render("session_changes.html", session=session, files=diffs.of_patch(patch))


async def send_prompt(request: PageRequest) -> Response:
    """The answer appears in the timeline. A refusal appears at the prompt box, which keeps the text."""
    session, login, text = await _session(request), request.viewer.login, request.input("text")
    if not login:
        problem = "A prompt needs a name. Sign in through the forge to send one."
    elif not text:
        problem = "Type a prompt or a command first."
    else:
        key = hashlib.sha256(f"{login} {request.input('key')} {text}".encode()).hexdigest()  # Idempotency key.
        result = await api.say(request.service, session.id, Speaker(login, CHANNEL), text, key)
        problem = "" if result.accepted or result.reason == "repeated" else result.text or "That asks for no work."
    if "hx-request" in request.raw.headers:
        return request.render("session_prompt.html", session=session, problem=problem, key=secrets.token_hex(8))
    return await show(request, 409, problem) if problem else request.redirect(f"/sessions/{session.id}")


async def stop(request: PageRequest) -> Response:
    """An operator stops any session. For anyone else this sends `!stop`, with that command's access rules."""
    session, viewer = await _session(request), request.viewer
    speaker, stays_on_page = Speaker(viewer.name, CHANNEL), "hx-target" in request.raw.headers
    if viewer.is_operator:
        await request.service.quick_store.write(api.stop, session.id, speaker)
    else:
        result = await api.say(request.service, session.id, speaker, "!stop", secrets.token_hex(16))
        if not result.accepted:
            if stays_on_page:
                return request.render("session_stop.html", problem=result.text)
            return await show(request, 403, result.text)
    await request.store.write(audit.note, viewer.name, "stopped", f"session {session.id}", session.repo)
    if stays_on_page:  # Loading it again would erase a prompt that is being typed.
        return request.render("session_stop.html", problem="")
    return request.redirect(f"/sessions/{session.id}")


def _progress(db: sa.Connection, session: Session) -> Progress:
    if session.state == "idle":
        return Progress(session.usd, "")
    return Progress(spent_so_far(db, session), session_work.output_of(db, session.id))


async def _may_act(request: PageRequest, session: Session) -> bool:
    return bool(await request.viewers.may_trigger_in(request.viewer, [session.repo]))


async def _may_prompt(request: PageRequest, session: Session) -> bool:
    """Being an operator is enough to stop a session, but not to prompt it."""
    viewer = replace(request.viewer, is_operator=False)
    return bool(viewer.login and await request.viewers.may_trigger_in(viewer, [session.repo]))


async def _session(request: PageRequest) -> Session:
    session = await request.store.read(sessions.get, request.number("id") or 0)
    if session is None or not request.viewer.can_read(session.repo):
        raise not_found()
    return session
