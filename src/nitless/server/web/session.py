"""One session: its timeline as it grows, its diff, and the prompt box."""

import hashlib
import secrets

from starlette.responses import Response

from nitless.core.sessions import DiffChanged, LogRecord, Session, Speaker, ToolReturned
from nitless.server.web import diffs
from nitless.server.web.request import PageRequest, not_found
from nitless.service.sessions import api
from nitless.store import audit, session_log, session_work, sessions

PAGE_SIZE = 250
DOOR = "web"


async def show(visit: PageRequest, status: int = 200, problem: str = "") -> Response:
    """Opens on the latest entries, however long the session is."""
    session = await _session(visit)
    after = max(session.last_entry - PAGE_SIZE, 0)
    log = await visit.store.read(session_log.read, session.id, after, session.last_entry - after)
    return visit.page("session.html", status, session=session, log=log, problem=problem, key=secrets.token_hex(8))


async def show_later(visit: PageRequest) -> Response:
    """The page asks again and again for what follows its last entry, so a lost connection loses nothing."""
    session, after = await _session(visit), visit.number("after") or 0
    log = await visit.store.read(session_log.read, session.id, after, PAGE_SIZE)
    if not log and visit.query("state") == session.state:
        return Response(status_code=204)
    response = visit.page("session_later.html", session=session, log=log, last=log[-1].number if log else after)
    if any(isinstance(each.entry, DiffChanged) for each in log):
        response.headers["HX-Trigger"] = "newDiff"
    return response


async def show_earlier(visit: PageRequest) -> Response:
    session, before = await _session(visit), visit.number("before") or 1
    after = max(before - 1 - PAGE_SIZE, 0)
    log = await visit.store.read(session_log.read, session.id, after, before - 1 - after)
    return visit.page("session_earlier.html", session=session, log=log)


async def show_output(visit: PageRequest) -> Response:
    session, number = await _session(visit), visit.number("number") or 1
    match await visit.store.read(session_log.read, session.id, number - 1, 1):
        case [LogRecord(entry=ToolReturned(output=output))]:
            return visit.page("session_output.html", output=output)
    raise not_found()


async def show_changes(visit: PageRequest) -> Response:
    session = await _session(visit)
    patch = await visit.store.read(session_work.diff_of, session.id)
    return visit.page("session_changes.html", session=session, files=diffs.of_patch(patch))


async def say(visit: PageRequest) -> Response:
    """What the session answers is in its timeline. A refusal is told at the box, which keeps the text."""
    session, login, text = await _session(visit), visit.viewer.login, visit.typed("text")
    if not login:
        problem = "A prompt needs a name. Sign in through the forge to send one."
    elif not text:
        problem = "Type a prompt or a command first."
    else:
        key = hashlib.sha256(f"{login} {visit.typed('key')} {text}".encode()).hexdigest()  # Sent twice, it acts once.
        receipt = await api.say(visit.service, session.id, Speaker(login, DOOR), text, key)
        problem = "" if receipt.accepted or receipt.reason == "repeated" else receipt.text or "That asks for no work."
    if "hx-request" in visit.request.headers:
        return visit.page("session_prompt.html", session=session, problem=problem, key=secrets.token_hex(8))
    return await show(visit, 409, problem) if problem else visit.go(f"/sessions/{session.id}")


async def stop(visit: PageRequest) -> Response:
    """An operator stops any session. Anyone else gives the command, which has its own rules."""
    session, viewer = await _session(visit), visit.viewer
    speaker = Speaker(viewer.name, DOOR)
    if viewer.is_operator:
        await api.stop(visit.service, session.id, speaker)
    else:
        receipt = await api.say(visit.service, session.id, speaker, "!stop", secrets.token_hex(16))
        if not receipt.accepted:
            return await show(visit, 403, receipt.text)
    await visit.store.write(audit.note, viewer.name, "stopped", f"session {session.id}", session.repo)
    return visit.go(f"/sessions/{session.id}")


async def _session(visit: PageRequest) -> Session:
    session = await visit.store.read(sessions.get, visit.number("id") or 0)
    if session is None or not visit.viewer.sees(session.repo):
        raise not_found()
    return session
