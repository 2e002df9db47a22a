"""What every forge adapter does for the service."""

import time
from contextlib import closing

import pytest

from nitless.core import events
from nitless.core.errors import NotFound
from nitless.core.pulls import Anchor, DraftComment, DraftReview, RepoRef, User
from nitless.forges.connect import parse_repo_url
from nitless.forges.sites import configured_sites
from tests.fakes.front import Front, Reply
from tests.sites import eventually

SECRET = "canary-secret"


class Inbox:
    def __init__(self, hooks):
        self.hooks, self.requests, self.seen = hooks, [], set()

    def receive(self, request):
        self.requests.append(request)
        return Reply(204)

    def next(self, kind):
        """A forge keeps no order among its deliveries."""

        def find():
            deliveries = (self.hooks.parse(request.headers, request.body) for request in list(self.requests))
            return next((d for d in deliveries if isinstance(d.event, kind) and d.id not in self.seen), None)

        delivery = eventually(find)
        self.seen.add(delivery.id)
        return delivery.event


@pytest.fixture
def repo(site, work):
    work.commit({"app.py": "one\n"})
    return site.create_repo(work)


@pytest.fixture
def inbox(site, repo, http):
    (served,) = configured_sites(site.env(), http)
    assert (served.kind, served.url) == (site.kind, site.url)
    inbox = Inbox(served.hooks)
    with closing(Front(inbox.receive)) as front:
        repo.add_hook(front.url, SECRET)
        yield inbox


async def test_a_pull_requests_life_arrives_as_events(site, repo, inbox, work):
    repo.push("release")
    work.commit({"app.py": "two\n"})
    pr = repo.open_pull(draft=True)
    opened = inbox.next(events.PullOpened)
    assert (opened.topic.pull, opened.topic.is_pull, opened.topic.url) == (pr.ref, True, pr.url)
    assert (opened.actor, opened.head) == (User("author"), pr.head)

    pr.ready()
    assert inbox.next(events.PullReady).head == pr.head
    pr.update(title="Another title")
    assert inbox.next(events.Unknown).repo == repo.ref
    work.commit({"app.py": "three\n"})
    pr.push(by="maintainer")
    pushed = inbox.next(events.PullPushed)
    assert (pushed.actor.login, pushed.head) == ("maintainer", pr.head)
    pr.update(base="release")
    assert inbox.next(events.PullPushed).head == pr.head
    pr.label("safe")
    labelled = inbox.next(events.Labelled)
    assert (labelled.actor.login, labelled.head, labelled.added in [(), ("safe",)]) == ("maintainer", pr.head, True)
    pr.request_review(site.bot)
    assert inbox.next(events.ReviewRequested).reviewer.login == site.bot
    pr.review("request_changes", "Not yet")
    reviewed = inbox.next(events.ReviewSubmitted)
    assert (reviewed.actor.login, reviewed.verdict, reviewed.body) == ("maintainer", "request_changes", "Not yet")
    pr.close()
    assert not inbox.next(events.PullClosed).merged
    pr.reopen()
    assert inbox.next(events.PullReopened).head == pr.head
    pr.merge()
    assert inbox.next(events.PullClosed).merged


async def test_comments_and_issues_arrive_as_events_and_get_eyes(site, forge, repo, inbox, work):
    work.commit({"app.py": "two\n"})
    pr, issue = repo.open_pull(), repo.open_issue(body="It crashes")
    assert inbox.next(events.IssueOpened).body == "It crashes"
    issue.assign(site.bot)
    assigned = inbox.next(events.Assigned)
    assert ([user.login for user in assigned.assignees], assigned.topic.is_pull) == ([site.bot], False)
    await forge.react(assigned.topic, None)
    assert issue.reactions() == [(site.bot, "eyes")]

    for topic in (pr, issue):
        comment = topic.comment("/nitless:review", by="stranger")
        asked = inbox.next(events.Commented)
        assert (asked.topic.number, asked.topic.is_pull, asked.action) == (topic.number, topic is pr, "created")
        await forge.react(asked.topic, asked.comment)
        await forge.react(asked.topic, asked.comment)
        assert topic.reactions(comment) == [(site.bot, "eyes")]

    issue.edit(comment, "Moderated")
    edited = inbox.next(events.Commented)
    assert (edited.action, edited.actor.login, edited.comment.author.login) == ("edited", "maintainer", "stranger")
    issue.delete(comment)
    assert inbox.next(events.Commented).action == "deleted"


async def test_only_the_right_signature_of_the_very_body_verifies(repo, inbox):
    repo.open_issue()
    inbox.next(events.IssueOpened)
    headers, body, verify = inbox.requests[0].headers, inbox.requests[0].body, inbox.hooks.verify

    assert verify(headers, body, SECRET)
    assert verify({name.title(): value for name, value in headers.items()}, body, SECRET)
    assert not verify(headers, body + b" ", SECRET)
    assert not verify(headers, body, "another")
    assert not verify({}, body, SECRET)
    assert not verify(dict.fromkeys(headers, "é"), body, SECRET)


async def test_a_question_in_our_thread_is_found_and_answered_there(site, forge, forge_on, pr):
    finding = DraftComment(Anchor("app.py", "app.py", None, 5), "A finding")
    await forge.post_review(await forge.pull(pr.ref), DraftReview(pr.head, "comment", "<!-- -->", (finding,)))
    pr.reply(pr.inline()[0], "Why?")

    ((question, place),) = await forge.review_comments(pr.ref, (await forge.reviews(pr.ref))[-1].id)
    await forge.react(events.Topic(repo=pr.ref.repo, number=pr.number, is_pull=True), question)
    answer = await forge.reply(pr.ref, place.first_comment_id, "Because.")

    assert (question.body, place.path, place.line) == ("Why?", "app.py", 5)
    assert "+changed 5" in place.diff_hunk
    assert pr.reactions(pr.inline()[1]) == [(site.bot, "eyes")]
    person = forge_on(site, "maintainer")
    (thread,) = await person.threads(pr.ref, await person.reviews(pr.ref), by=await forge.me())
    assert (thread.first.id, thread.replies) == (place.first_comment_id, (question, answer))
    with pytest.raises(NotFound):
        await forge.reply(pr.ref, "999999", "To nobody")


async def test_whoever_added_a_label_last_is_named(forge, pr):
    pr.label("other", by="author")
    pr.label("safe", by="author")
    assert await forge.label_adder(pr.ref, "Safe") == User("author")
    pr.unlabel("safe")
    assert await forge.label_adder(pr.ref, "safe") is None
    pr.label("safe")
    assert await forge.label_adder(pr.ref, "safe") == User("maintainer")


async def test_a_sweep_finds_what_changed(site, forge, repo, work):
    work.commit({"app.py": "two\n"})
    started = time.time()
    pulls = [repo.open_pull(branch) for branch in ("one", "two", "three")]
    pulls[1].close()

    assert repo.ref in await forge.repositories()
    assert parse_repo_url(repo.clone_url, site.env()) == (site.kind, repo.ref)
    assert {pull.ref for pull in await forge.updated_pulls(repo.ref, started)} == {pulls[0].ref, pulls[2].ref}
    assert await forge.updated_pulls(repo.ref, time.time() + 60) == []
    assert {pull.ref for pull in await forge.recent_pulls(repo.ref, 9)} == {pull.ref for pull in pulls}
    assert len(await forge.recent_pulls(repo.ref, 2)) == 2
    assert await forge.redeliver_failed(started) is None


async def test_the_doctor_tests_permissions_and_writes_nothing(site, forge, forge_on, pr):
    async def problems(forge, repo=pr.ref.repo):
        return [each.problem for each in await forge.diagnose(repo) if each.problem]

    wrong = forge_on(site, env={name: "wrong" if "TOKEN" in name else value for name, value in site.env().items()})

    assert site.bot in (await forge.diagnose(None))[0].what
    assert await problems(forge) == []
    assert "write" in (await problems(forge_on(site, "stranger")))[0]
    assert ["expired" in problem for problem in await problems(wrong)] == [True]
    assert ["exists" in problem for problem in await problems(forge, RepoRef(site.url, "maintainer/no"))] == [True]
    assert pr.comments() == pr.reviews() == pr.checks() == []
    assert len(await forge.recent_pulls(pr.ref.repo, 9)) == 1
