import hmac
import json
import resource
import socket

import sqlalchemy as sa

from nitless.server.webhooks import MAX_TEXT_CHARS
from nitless.store import event_log
from tests.fakes.github.webhooks import Event
from tests.running_service import FINDS_THE_BUG, SECRET, hosted, open_bug


def stored(service):
    return service.read(lambda db: db.scalar(sa.select(sa.func.count()).select_from(event_log.events)))


def signed(body, event="pull_request"):
    signature = hmac.new(SECRET.encode(), body, "sha256").hexdigest()
    return {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}, body


def test_a_repeated_delivery_starts_nothing_even_after_a_restart(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(github, mode="on_request")
    pr = open_bug(hosted(github, work))
    pr.comment("!review")
    comment = github.events[-1]

    assert [service.send(*comment.signed(SECRET)).status_code for _ in range(2)] == [202, 200]
    service.reaches(pr, "complete")
    service.kill()
    service.start()

    with_new_id = Event(comment.name, comment.payload)
    assert [service.send(*each.signed(SECRET)).status_code for each in (comment, with_new_id)] == [200, 200]
    assert (stored(service), len(model.requests), len(pr.inline())) == (1, 1, 1)


def test_bad_deliveries_get_the_right_answer_and_are_not_stored(github, work, serve):
    service = serve(github)
    open_bug(hosted(github, work))
    headers, body = github.events[-1].signed(SECRET)
    unsigned = {name: value for name, value in headers.items() if "Signature" not in name}

    def chunks():
        yield from [b" " * 2**20] * 26

    assert service.send(*github.events[-1].signed("another secret")).status_code == 401
    assert service.send(unsigned, body).status_code == 401
    assert service.send(headers, body + b" ").status_code == 401
    assert service.send(headers, chunks()).status_code == 413
    assert service.send(headers, body, forge="gitea").status_code == 404
    for malformed in (b"", b"{", b"[]", b'{"action": "opened"}', b"\xff", b"[" * 100_000):
        assert service.send(*signed(malformed)).status_code == 400
    with socket.create_connection(("127.0.0.1", service.port)) as raw:
        raw.sendall(b"POST /webhooks/github HTTP/1.1\r\nHost: x\r\nContent-Length: 30000000\r\n\r\n")
        assert raw.recv(100).startswith(b"HTTP/1.1 413"), "refused before any of the body is sent"
    assert stored(service) == 0

    assert service.send(*signed(b'{"zen": "Hello"}', "ping"), forge="github/").status_code == 202
    assert service.read(lambda db: db.scalar(sa.select(event_log.decisions.c.reason))) == "unknown_event"
    assert "traceback" not in service.log_file.read_text()


def test_a_comment_of_many_megabytes_is_heard_but_not_kept_whole(github, work, serve):
    service, pr = serve(github), open_bug(hosted(github, work))
    pr.comment("!review")
    payload = github.events[-1].payload
    payload["comment"]["body"] += "\n\n" + "x" * 20_000_000

    assert service.send(*signed(json.dumps(payload).encode(), "issue_comment")).status_code == 202

    service.reaches(pr, "complete")
    assert len(service.read(event_log.get, 1).event.comment.body) == MAX_TEXT_CHARS


def test_without_a_secret_the_endpoint_is_off(github, work, serve):
    service = serve(github, webhook_secret=None)
    open_bug(hosted(github, work))

    assert service.send(*github.events[-1].signed("")).status_code == 404
    assert service.logged("webhooks are off; set NITLESS_WEBHOOK_SECRET")


def test_events_out_of_order_review_the_newest_head_once(github, work, model, serve):
    service = serve(github)
    pr = open_bug(hosted(github, work))
    work.commit({"other.py": "value = 2\n"})
    pr.push()
    pr.close()
    pr.reopen()
    opened, pushed, closed, _ = [event for event in github.events if event.name == "pull_request"]

    for event in (pushed, closed, opened):
        assert service.send(*event.signed(SECRET)).status_code == 202

    service.decides(pr, "superseded")
    service.reaches(pr, "complete")
    assert (service.reviews(pr)[0].head, len(model.requests)) == (pr.head, 1)


def test_the_events_of_one_pull_request_are_decided_in_the_order_they_came(github, work, serve):
    service, pr = serve(github), open_bug(hosted(github, work))
    for _ in range(12):
        pr.comment("!review", by="stranger")

    for event in github.events[-12:]:
        service.send(*event.signed(SECRET))

    service.decides(pr, "user_not_allowed", times=12)
    in_turn = sa.select(event_log.decisions.c.event_id).order_by(event_log.decisions.c.decided_at)
    assert service.read(lambda db: db.scalars(in_turn).all()) == list(range(1, 13))


def test_an_event_for_a_deleted_pull_request_ends_in_a_reason(gitea, work, serve):
    service = serve(gitea)
    pr = open_bug(service.watch(hosted(gitea, work)))
    service.reaches(pr, "complete")
    gitea.fail("GET", rf"{pr.path}$", status=404)

    pr.comment("!review")

    service.decides(pr, "pull_request_gone")


def test_on_a_full_disk_a_delivery_is_refused_and_taken_once_there_is_room(github, work, model, serve):
    """No file of the service may grow, which is what a full disk does to it."""
    service = serve(github)
    pr = open_bug(hosted(github, work))
    delivery, limits = github.events[-1].signed(SECRET), resource.getrlimit(resource.RLIMIT_FSIZE)

    resource.prlimit(service.child.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    assert (service.send(*delivery).status_code, stored(service)) == (503, 0)
    resource.prlimit(service.child.pid, resource.RLIMIT_FSIZE, limits)

    assert service.send(*delivery).status_code == 202
    service.reaches(pr, "complete")
