"""What every forge adapter does for agent sessions."""

import asyncio
import time

import pytest

from nitless.broker.forge_apis import APIS
from nitless.core import events
from nitless.core.errors import Forbidden, WriteUnconfirmed
from nitless.core.pulls import Issue, User
from nitless.forges.connect import connect

pytestmark = pytest.mark.every_forge

PROPOSAL = {"branch": "nitless/fix", "base": "main", "title": "Fix it", "body": "Because."}


@pytest.fixture
def repo(site, work):
    work.commit({"app.py": "one\n"})
    repo = site.create_repo(work)
    work.commit({"app.py": "two\n"})
    return repo


def push(work, target):
    header = f"http.extraHeader=Authorization: {target.remote.authorization}"
    work.git("-c", header, "push", target.remote.url, f"HEAD:refs/heads/{PROPOSAL['branch']}")


@pytest.mark.needs("issues")
async def test_an_issue_is_read_and_answered(site, forge, repo):
    issue = repo.open_issue("A crash", "On start")
    topic = events.Topic(repo=repo.ref, number=issue.number, is_pull=False)
    issue.comment("Please look")
    await forge.post_on(topic, "Looking")
    issue.close()

    assert await forge.issue(topic) == Issue("A crash", "On start", issue.url, User("author"), is_open=False)
    assert [(c.author.login, c.body) for c in await forge.topic_comments(topic)] == [
        ("maintainer", "Please look"),
        (site.bot, "Looking"),
    ]


@pytest.mark.parametrize(("role", "owner"), [("bot", "maintainer"), ("stranger", "stranger")])
async def test_a_branch_goes_where_we_may_push_and_gets_one_pull_request(site, repo, work, http, role, owner):
    forge = connect(site.kind, site.url, site.env(role), http)  # With a real clock, since Gitea needs a moment.
    other = repo.open_pull("another")
    if role == "stranger" and "forking" in site.lacks:
        with pytest.raises((Forbidden, AssertionError), match=r"Give it write access|403"):
            push(work, await forge.push_target(repo.ref))
        return
    target = await forge.push_target(repo.ref)
    push(work, target)

    site.fail("POST", "/pulls$", after=True)
    try:
        first = await forge.open_pull(repo.ref, target.repo, **PROPOSAL)
    except WriteUnconfirmed:  # The lost answer was Gitea's "not yet".
        first = await forge.open_pull(repo.ref, target.repo, **PROPOSAL)
    again = await forge.open_pull(repo.ref, (await forge.push_target(repo.ref)).repo, **PROPOSAL)

    assert target.repo.name.lower().startswith(f"{owner}/")
    assert [pull.ref for pull in repo.pulls()] == [other.ref, first.ref] == [other.ref, again.ref]
    assert (first.title, first.author) == ("Fix it", await forge.me())
    assert first.head == work.git("rev-parse", "HEAD")[: site.hash_length]


async def test_commits_name_people_by_a_no_reply_address(site, forge, repo):
    author, bot = [await forge.identity(repo.ref, login) for login in (site.login("author"), site.bot)]

    assert (author.name, "author@" in author.email, "noreply" in author.email) == ("author", True, True)
    assert (bot.name, f"{bot.name}@" in bot.email) == (site.role(site.bot), True)


async def test_the_brokers_access_works_and_is_not_shown(site, forge, repo, http):
    access = await forge.api_access(repo.ref)
    url = access.url + APIS[access.dialect].repo_path(repo.name)

    assert (await http.get(url, headers={"Authorization": access.authorization})).is_success
    assert site.tokens["bot"] not in repr(access)


@pytest.mark.needs("polling")
async def test_polling_hears_what_webhooks_would_have_told(site, forge_on, repo):
    inbox = forge_on(site, "bot-account" if "bot-account" in site.tokens else "bot").inbox
    me, started = (await inbox.account()).login, time.time()
    issue, pr = repo.open_issue(body="It crashes"), repo.open_pull()
    issue.assign(me)
    issue.close()
    pr.comment(f"@{me} look", by="stranger")
    pr.review(comments=[("app.py", 1, "Here")])
    pr.request_review(me)
    pr.merge()

    async def unread():
        return {notice.topic.is_pull: notice for notice in await inbox.unread() if notice.topic.repo == repo.ref}

    while len(notices := await unread()) < 2:  # Gitea notifies in the background.
        await asyncio.sleep(0.1)
    on_issue, on_pull = [await inbox.events(notices[is_pull], started) for is_pull in (False, True)]

    assert [(event.kind, event.actor.login) for event in on_issue] == [
        ("issue_opened", "author"),
        ("assigned", "maintainer"),
        ("issue_closed", "maintainer"),
    ]
    assert (on_issue[1].assignees, on_issue[1].body, on_issue[1].topic.url) == ((User(me),), "It crashes", issue.url)
    assert [event.kind for event in on_pull] == [
        "commented",
        "review_submitted",
        "commented",
        "review_requested",
        "pull_closed",
    ]
    assert (on_pull[0].actor.login, on_pull[2].thread.line, on_pull[4].merged) == ("stranger", 1, True)
    assert await inbox.events(notices[True], time.time() + 60) == []
    assert await unread() == notices
    while False in await unread():
        await inbox.mark_read(notices[False])
    assert True in await unread()
