"""GitLab's JSON, in replies and in webhooks."""

import base64
import hashlib
import hmac
import json
import time
import uuid
import zlib

from msgspec import Struct, field

from tests.fakes.threaded.state import stamp

STATES = {"open": "opened", "closed": "closed", "merged": "merged"}
ACTIONS = {"opened": "open", "closed": "close", "reopened": "reopen", "merged": "merge", "approve": "approved"}


class Event(Struct):
    name: str
    payload: dict
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    def signed(self, secret):
        body, now = json.dumps(self.payload).encode(), str(int(time.time()))
        headers = {"X-Gitlab-Event": self.name, "Idempotency-Key": self.guid, "Content-Type": "application/json"}
        headers |= {"webhook-id": self.guid, "webhook-timestamp": now}
        if not secret.startswith("whsec_"):
            return headers | {"X-Gitlab-Token": secret}, body
        digest = hmac.digest(base64.b64decode(secret[6:]), f"{self.guid}.{now}.".encode() + body, "sha256")
        return headers | {"webhook-signature": f"v1,{base64.b64encode(digest).decode()}"}, body


def user(login):
    return login and {"id": zlib.crc32(login.encode()), "username": login, "name": login.title(), "state": "active"}


def project(server, repo):
    return {
        "id": repo.id,
        "path_with_namespace": repo.name,
        "default_branch": "main",
        "web_url": f"{server.url}/{repo.name}",
    }


def topic(server, it):
    return {
        "id": it.repo.id * 1000 + it.number,
        "iid": it.number,
        "project_id": it.repo.id,
        "title": f"Draft: {it.title}" if it.draft else it.title,
        "description": it.body or None,
        "state": STATES[it.state],
        "author": user(it.author),
        "labels": it.labels,
        "user_notes_count": sum(not note.system for note in it.visible()),
        "created_at": stamp(it.created),
        "updated_at": stamp(it.updated),
        "web_url": server.page_of(it),
        "references": {"full": f"{it.repo.name}{'!' if it.source else '#'}{it.number}"},
    } | (_branches(it) | {"sha": it.head} if it.source else {"confidential": it.confidential})


def _branches(pull):
    ends = {"source_branch": pull.branch, "target_branch": pull.base, "draft": pull.draft}
    return ends | {"source_project_id": pull.source.id, "target_project_id": pull.repo.id}


def diff_refs(version):
    return {"base_sha": version.base, "start_sha": version.start, "head_sha": version.head}


def discussion_id(note):
    return hashlib.sha1(str(note.first.id).encode()).hexdigest()


def position(pull, place):
    version = next(version for version in pull.versions if version.head == place.head)
    lines = {"old_line": place.old, "new_line": place.new, "line_range": None}
    return diff_refs(version) | {"position_type": "text", "old_path": place.old_path, "new_path": place.path} | lines


def note(it, said):
    first = said.first
    shown = {"id": said.id, "body": said.body, "author": user(said.author), "system": said.system}
    shown |= {"internal": said.internal, "confidential": said.internal, "resolvable": first.resolvable}
    shown |= {"created_at": stamp(said.created), "updated_at": stamp(said.updated or said.created)}
    shown["type"] = "DiffNote" if first.place else "DiscussionNote" if first.resolvable else None
    if first.resolvable:
        shown |= {"resolved": bool(first.resolved_by), "resolved_by": user(first.resolved_by)}
    return shown | ({"position": position(it, first.place)} if first.place else {})


def discussion(it, first):
    notes = [note(it, said) for said in it.visible() if said.first is first]
    return {"id": discussion_id(first), "individual_note": not first.resolvable, "notes": notes}


def event(server, it, by, what, note=None, before=None, job=None, pipeline=None):
    payload = {"user": user(by), "project": project(server, it.repo)}
    subject = {
        key: value for key, value in topic(server, it).items() if key in ("iid", "title", "description", "state")
    }
    subject |= {"url": server.page_of(it)} | (_branches(it) | {"last_commit": {"id": it.head}} if it.source else {})
    kind = "merge_request" if it.source else "issue"
    if what == "unresolved":
        return None
    if note and what != "resolved":
        return None if what == "deleted" else _noted(server, it, what, note, payload | {kind: subject})
    if pipeline:
        named = subject if pipeline["ref"].startswith("refs/merge-requests/") else None
        return Event("Pipeline Hook", payload | {"object_attributes": pipeline | {"status": what}, kind: named})
    if job:
        run = {"id": 1, "ref": it.branch, "sha": it.head, "status": "failed", "source": "merge_request_event"}
        builds = [{"name": job, "status": "failed", "allow_failure": False}]
        return Event("Pipeline Hook", payload | {"object_attributes": run, "builds": builds, kind: subject})
    subject["author_id"] = user(it.author)["id"]
    subject |= {"action": ACTIONS.get(what, "update")} | ({"oldrev": before} if what == "pushed" else {})
    changes = dict(_change(it, name, old) for name, old in before.items()) if what == "changed" else {}
    if what == "request_changes":
        previous, current = ([user(by) | {"state": state}] for state in ("unreviewed", "requested_changes"))
        changes = {"reviewers": {"previous": previous, "current": current}}
    payload |= {"object_kind": kind, "object_attributes": subject, "changes": changes}
    payload |= {"assignees": list(map(user, it.assignees)), "reviewers": list(map(user, it.reviewers))}
    return Event("Merge Request Hook" if it.source else "Issue Hook", payload)


def _change(it, name, old):
    def shown(value):
        if isinstance(value, list):
            return [{"title": each} if name == "labels" else user(each) for each in value]
        return value

    key = {"base": "target_branch", "body": "description"}.get(name, name)
    return key, {"previous": shown(old), "current": shown(getattr(it, name))}


def _noted(server, it, what, said, payload):
    """The user is the note's author, whoever edited it."""
    page = server.page_of(it).replace("/-/issues/", "/-/work_items/")
    attributes = {key: value for key, value in note(it, said).items() if key in ("id", "system", "internal", "type")}
    attributes |= {"note": said.body, "discussion_id": discussion_id(said), "position": note(it, said).get("position")}
    attributes["created_at"] = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(said.created))
    attributes |= {"action": "update" if what == "edited" else "create", "url": f"{page}#note_{said.id}"}
    attributes |= {
        "author_id": user(said.author)["id"],
        "updated_by_id": payload["user"]["id"] if what == "edited" else None,
    }
    payload |= {"object_kind": "note", "user": user(said.author), "object_attributes": attributes}
    return None if said.system else Event("Confidential Note Hook" if said.internal else "Note Hook", payload)
