"""Notes, discussions, drafts and emoji."""

from tests.fakes.gitlab import shown
from tests.fakes.gitlab.projects import TOPIC, page, route, signed_in
from tests.fakes.gitlab.quick_actions import run_commands
from tests.fakes.threaded.state import Note, Place, Refusal, Version, found, new_id

POSITION = {"position_type", "base_sha", "start_sha", "head_sha", "old_path", "new_path"}


def _text(topic, text):
    if not text.strip() or len(text) > 1_000_000:
        raise Refusal(400, {"note": ["can't be blank, or is too long"]})
    text, commands = run_commands(text)
    topic.commands += commands
    return text


def _place(call):
    if (position := call.body.get("position")) is None:
        return None
    if missing := POSITION - position.keys():
        raise Refusal(400, f"position[{missing.pop()}] is missing")
    version = Version(position["base_sha"], position["start_sha"], position["head_sha"])
    head = version.head if version in call.topic.versions else None
    return Place(position["new_path"], position["old_path"], position.get("old_line"), position.get("new_line"), head)


def _is_valid(topic, place):
    """An unchanged line takes both its numbers, and a changed line only its own."""
    version = next((version for version in topic.versions if version.head == place.head), None)
    in_diff = version and (place.old, place.new) in topic.diff_lines(place.path, place.old_path, version)
    return in_diff and (place.path, place.new) not in topic.repo.refused_lines


def _first(call):
    notes = call.topic.visible()
    return found(next((note for note in notes if shown.discussion_id(note) == call.names["id"]), None), "Discussion")


def _add(call, **details):
    return call.server.add_note(call.topic, Note(call.login, _text(call.topic, call.body["body"]), **details))


@route(f"GET {TOPIC}/notes")
def list_notes(call):
    signed_in(call)
    notes = call.topic.visible()[:: 1 if call.query.get("sort") == "asc" else -1]
    return [shown.note(call.topic, note) for note in page(call, notes)]


@route(f"POST {TOPIC}/notes", 201)
def add_note(call):
    return shown.note(call.topic, _add(call))


@route(f"PUT {TOPIC}/notes/{{note}}")
def edit_note(call):
    if (note := call.note).author != call.login:
        call.require("admin")
    note.edit(_text(call.topic, call.body["body"]), call.login)
    call.server.announce(call.topic, call.login, "edited", note=note)
    return shown.note(call.topic, note)


@route("POST /api/graphql")
def last_editor(call):
    """The only query that nitless itself makes."""
    assert "note(id: $id) { lastEditedBy { username } }" in call.body["query"]
    wanted = call.body["variables"]["id"].removeprefix("gid://gitlab/Note/")
    repos = (repo for repo in call.server.repos.values() if repo.level(call.login))
    notes = (note for repo in repos for pull in repo.pulls.values() for note in pull.notes if str(note.id) == wanted)
    note = next(notes, None)
    return {"data": {"note": note and {"lastEditedBy": note.editor and shown.user(note.editor)}}}


@route(f"DELETE {TOPIC}/notes/{{note}}", 204)
def delete_note(call):
    if (note := call.note).author != call.login:
        call.require("admin")
    call.topic.notes.remove(note)


@route("GET %/discussions")
def list_discussions(call):
    signed_in(call)
    firsts = [note for note in call.topic.visible() if not note.parent]
    return [shown.discussion(call.topic, first) for first in page(call, firsts)]


@route("POST %/discussions", 201)
def add_discussion(call):
    if (place := _place(call)) and not _is_valid(call.topic, place):
        raise Refusal(400, '400 Bad request - Note {:line_code=>["can\'t be blank", "must be a valid line code"]}')
    return shown.discussion(call.topic, _add(call, place=place, resolvable=True))


@route("POST %/discussions/{id}/notes", 201)
def reply(call):
    return shown.note(call.topic, _add(call, parent=_first(call)))


@route("PUT %/discussions/{id}")
def resolve(call):
    call.require("write")
    if not (first := _first(call)).resolvable:
        raise Refusal(403, "403 Forbidden")
    first.resolved_by = call.login if call.body["resolved"] else None
    return shown.discussion(call.topic, first)


def _drafts(call):
    return [note for note in call.topic.visible(signed_in(call)) if note.pending]


@route("GET %/draft_notes")
def list_drafts(call):
    return [{"id": draft.id, "note": draft.body} for draft in _drafts(call)]


@route("POST %/draft_notes", 201)
def add_draft(call):
    """Its position is not checked until it is published."""
    if "note" not in call.body:
        raise Refusal(400, "note is missing")
    draft = Note(call.login, call.body["note"], _place(call), pending=True, resolvable="position" in call.body)
    return {"id": call.server.add_note(call.topic, draft).id, "note": draft.body}


@route("DELETE %/draft_notes/{note}", 204)
def delete_draft(call):
    call.topic.notes.remove(found(call.note if call.note.pending else None))


@route("POST %/draft_notes/bulk_publish", 204)
def publish(call):
    """A wrong position either fails the whole, or loses that draft without a word."""
    topic, drafts = call.topic, _drafts(call)
    valid = [draft for draft in drafts if not draft.place or _is_valid(topic, draft.place)]
    if valid != drafts and not call.server.drops_drafts:
        raise Refusal(500, "500 Internal Server Error")
    topic.notes[:] = [note for note in topic.notes if note not in drafts]
    for draft in valid:
        call.server.add_note(
            topic, Note(draft.author, _text(topic, draft.body), draft.place, resolvable=draft.resolvable)
        )


def _reactions(call):
    return (call.note if "note" in call.names else call.topic).reactions


@route(f"GET {TOPIC}(?:/notes/{{note}})?/award_emoji")
def list_emoji(call):
    return [{"id": new_id(), "name": name, "user": shown.user(by)} for by, name in page(call, _reactions(call))]


@route(f"POST {TOPIC}(?:/notes/{{note}})?/award_emoji", 201)
def add_emoji(call):
    if (given := (call.login, call.body["name"])) in _reactions(call):
        raise Refusal(404, "404 Award Emoji Name has already been taken Not Found")
    _reactions(call).append(given)
    return {"id": new_id(), "name": call.body["name"], "user": shown.user(call.login)}
