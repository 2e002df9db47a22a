import hashlib
import hmac
import json
from collections import Counter
from urllib.parse import urlencode

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.core import events
from nitless.core.errors import Rejected
from nitless.core.pulls import RepoRef
from nitless.forges.gitea.hooks import hooks as gitea_hooks
from nitless.forges.github.hooks import hooks as github_hooks
from tests.fakes.github import spec

SITE = "https://forge.example"
GITHUB, GITEA = github_hooks(SITE), gitea_hooks(SITE)
OPENED = {
    "action": "opened",
    "repository": {"full_name": "acme/tool", "html_url": "https://elsewhere.example/acme/tool"},
    "sender": {"login": "author"},
    "pull_request": {"number": 7, "title": "1 + 1 & more", "head": {"sha": "a" * 40}},
}


def parse(name, payload):
    return GITHUB.parse({"X-GitHub-Event": name}, json.dumps(payload).encode()).event


@pytest.fixture(scope="module")
def examples():
    published = json.loads(spec.fetched(*spec.WEBHOOKS).read_bytes())
    return [(kind["name"], payload) for kind in published for payload in kind["examples"]]


def test_each_of_githubs_published_examples_parses_and_can_be_stored(examples):
    kinds = Counter()
    for name, payload in examples:
        event = parse(name, payload)
        kinds[name, payload.get("action"), event.kind] += 1
        assert msgspec.json.decode(msgspec.json.encode(event), type=events.Event) == event
        if topic := events.topic_of(event):
            assert topic.repo == RepoRef(SITE, payload["repository"]["full_name"])
            assert topic.number == (payload.get("pull_request") or payload["issue"])["number"]
            assert event.actor.login == payload["sender"]["login"]

    assert kinds.keys() >= {
        ("pull_request", "opened", "pull_opened"),
        ("pull_request", "synchronize", "pull_pushed"),
        ("pull_request", "ready_for_review", "pull_ready"),
        ("pull_request", "unlabeled", "labelled"),
        ("pull_request_review", "submitted", "review_submitted"),
        ("pull_request_review_comment", "created", "commented"),
        ("issue_comment", "deleted", "commented"),
        ("issues", "assigned", "assigned"),
        ("merge_group", "checks_requested", "merge_queued"),
        ("installation", "deleted", "access_revoked"),
        ("installation", "suspend", "access_revoked"),
        ("installation_repositories", "removed", "access_revoked"),
        ("ping", None, "unknown"),
    }


def test_an_issue_that_was_moved_here_does_not_say_its_old_description_again(examples):
    opened = [payload for name, payload in examples if (name, payload.get("action")) == ("issues", "opened")]

    def heard(payload):
        return parse("issues", payload | {"issue": payload["issue"] | {"body": "@nitless fix it"}}).body

    assert {("changes" in payload, heard(payload)) for payload in opened} == {(False, "@nitless fix it"), (True, "")}


def test_only_a_failed_workflow_run_is_an_event(examples):
    payload = next(
        payload for name, payload in examples if (name, payload.get("action")) == ("workflow_run", "completed")
    )

    def ending(conclusion):
        return parse("workflow_run", payload | {"workflow_run": payload["workflow_run"] | {"conclusion": conclusion}})

    assert ending("failure").commit == payload["workflow_run"]["head_sha"]
    assert ending("success").kind == ending("cancelled").kind == "unknown"


def test_a_run_names_neither_a_forks_branch_nor_a_forks_pull_request():
    pulls = [{"number": number, "base": {"repo": {"id": repo}}} for number, repo in ((3, 2), (7, 1))]
    run = {"conclusion": "failure", "head_sha": "a" * 40, "head_branch": "main", "pull_requests": pulls}
    ended = OPENED | {"action": "completed", "repository": {"id": 1, "full_name": "acme/tool"}}

    ours, theirs = (
        parse("workflow_run", ended | {"workflow_run": run | {"head_repository": {"id": repo}}}) for repo in (1, 2)
    )

    assert (ours.branch, ours.pulls, theirs.branch) == ("main", (7,), "")


def test_a_hook_left_at_the_form_content_type_works():
    body = urlencode({"payload": json.dumps(OPENED)}).encode()

    delivery = GITHUB.parse({"X-GitHub-Event": "pull_request"}, body)

    assert delivery == events.WebhookDelivery(hashlib.sha256(body).hexdigest(), parse("pull_request", OPENED))


def test_forgejos_own_headers_work_and_an_empty_secret_verifies_nothing():
    body = json.dumps(OPENED).encode()

    def signed(secret):
        signature = hmac.new(secret, body, "sha256").hexdigest()
        return {"X-Forgejo-Event": "pull_request", "X-Forgejo-Delivery": "one", "X-Forgejo-Signature": signature}

    assert GITEA.verify(signed(b"secret"), body, "secret")
    assert not GITEA.verify(signed(b""), body, "")
    assert GITEA.parse(signed(b"secret"), body) == events.WebhookDelivery("one", parse("pull_request", OPENED))


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"action": "\xff"}',
        b'{"deep":' + b"[" * 100_000,
        OPENED | {"pull_request": None},
        OPENED | {"pull_request": {"number": 2**63}},
        OPENED | {"pull_request": {"number": 7, "head": {"sha": "--upload-pack=x"}}},
        OPENED | {"repository": {"id": 1, "full_name": "../admin"}},
    ],
    ids=range(8),
)
def test_a_malformed_body_is_rejected(body):
    for hooks in (GITHUB, GITEA):
        with pytest.raises(Rejected):
            headers = {"X-GitHub-Event": "pull_request", "X-Gitea-Event": "pull_request"}
            hooks.parse(headers, body if isinstance(body, bytes) else json.dumps(body).encode())


@given(
    st.sampled_from(["pull_request", "issues", "issue_comment", "pull_request_review", "pull_request_comment"]),
    st.sampled_from(["opened", "edited", "created", "assigned", "labeled", "label_updated", "submitted", "reviewed"]),
    st.dictionaries(
        st.sampled_from([*OPENED, "issue", "comment", "review", "changes", "label"]),
        st.sampled_from([None, 1, "x", [], {}, {"id": 1, "number": 1, "state": "x", "name": "x"}]),
    ),
)
def test_any_shape_gives_an_event_or_is_rejected(name, action, changes):
    body = json.dumps(OPENED | {"action": action} | changes).encode()
    for hooks in (GITHUB, GITEA):
        try:
            event = hooks.parse({"x-github-event": name, "x-gitea-event": name}, body).event
        except Rejected as error:
            assert "\n" not in str(error)
        else:
            assert isinstance(event, events.Event)


def test_a_huge_form_is_refused_with_a_hint():
    with pytest.raises(Rejected, match="application/json"):
        GITHUB.parse({"X-GitHub-Event": "ping"}, b"payload=" + b"%41" * 1_000_000)
