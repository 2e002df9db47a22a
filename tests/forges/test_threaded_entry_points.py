"""How GitLab and Bitbucket reach the service: webhooks, however damaged, and sign-in."""

import json
import time

import msgspec
import pytest

from nitless.core import events
from nitless.core.errors import Rejected
from nitless.forges.sites import configured_sites
from tests.forges.conftest import on_threaded

pytestmark = on_threaded


def damaged(value, wrong):
    """Copies with one field, at any depth, left out or set to `wrong`."""
    for key, item in value.items() if isinstance(value, dict) else ():
        yield {name: each for name, each in value.items() if name != key}
        yield from (value | {key: other} for other in (*wrong, *damaged(item, wrong)))


async def test_a_damaged_body_is_rejected_in_one_line_or_gives_an_event_on_our_own_site(site, pr, http):
    [served] = configured_sites(site.env(), http)
    pr.review("request_changes", "No", [("app.py", 5, "Here")])
    pr.request_review(site.bot), pr.fail_ci(), pr.merge()

    for sent in site.events:
        headers, _ = sent.signed("secret")
        for payload in damaged(sent.payload, [None, -1, "../--x", [], {}]):
            try:
                event = served.hooks.parse(headers, json.dumps(payload).encode()).event
            except Rejected as error:
                assert "\n" not in str(error)
                continue
            assert msgspec.json.decode(msgspec.json.encode(event), type=events.Event) == event
            assert (repo := events.repo_of(event)) is None or (repo.site, ".." in repo.name) == (site.url, False)
            assert "--x" not in (getattr(event, "head", None) or getattr(event, "commit", ""))
    for headers, body in ((sent.signed("secret")[0], b"[" * 100_000), ({"X-GitHub-Event": "push"}, b"{}")):
        with pytest.raises(Rejected):
            served.hooks.parse(headers, body)


async def test_a_person_signs_in_and_sees_only_their_own_repositories(site, pr, work, http):
    [served] = configured_sites(site.env() | site.oauth_env(), http)
    for private in (True, False):
        del site.create_repo(work, private).stored.members["author"]
    if site.kind == "gitlab":
        site.create_repo(work).stored.members["author"] = "guest"
    site.server.browser.login, back = "author", "https://review.example.invalid/back"
    site.server.browser.register(back, site.OAUTH_SCOPES)

    sent_back = (await http.get(served.oauth.authorize_url(back, "state", "verifier"))).next_request.url
    tokens = await served.oauth.refresh(await served.oauth.exchange(sent_back.params["code"], back, "verifier"))

    account = served.oauth.account(tokens)
    assert ((await account.user()).login, list(await account.readable())) == (site.login("author"), [pr.ref.repo])
    assert await account.teams() == ([] if site.owner.isupper() else [site.owner])
    assert (await served.oauth.forge(tokens).post_comment(pr.ref, "Mine")).author.login == site.login("author")


async def test_what_was_said_while_we_were_down_is_found_as_its_webhooks_told_it(site, forge, pr, http):
    [served] = configured_sites(site.env(), http)
    pr.comment("Before")
    pr.stored.notes[0].created = pr.stored.created = time.time() - 600
    since, heard_before = time.time() - 60, len(site.events)
    pr.review(body="A remark", comments=[("app.py", 5, "Here")])
    if "issues" not in site.lacks:
        pr.repo.open_issue().comment("Please look")
    told = [served.hooks.parse(*sent.signed("secret")).event for sent in site.events[heard_before:]]
    if "issues" not in site.lacks:
        pr.repo.open_issue().stored.confidential = True

    topics = await forge.updated_topics(pr.ref.repo, since)

    assert [event for topic in topics for _, event in await forge.events_on(topic, since)] == told
    assert (await forge.events_on(topics[0], 0))[0][1].kind == "pull_opened"
    assert await forge.updated_topics(pr.ref.repo, time.time() + 60) == []
