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

pytestmark = pytest.mark.every_forge

SECRET = "whsec_Y2FuYXJ5"  # GitLab signs only with a secret of this form.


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
    work.commit({"app.py": "two\n"})
    pr = repo.open_pull(body="Why it is needed")
    opened = inbox.next(events.PullOpened)
    assert opened.body == "Why it is needed"
    assert (opened.topic.pull, opened.topic.is_pull, opened.topic.url) == (pr.ref, True, pr.url)
    assert (opened.actor, opened.head) == (User(site.login("author")), pr.head[: site.hash_length])

    work.commit({"app.py": "three\n"})
    pr.push(by="maintainer")
    assert inbox.next(events.PullPushed | events.PullNoticed).head == pr.head[: site.hash_length]
    comment = pr.comment("/nitless:review", by="stranger")
    asked = inbox.next(events.Commented)
    assert (asked.topic.pull, asked.comment.id, asked.action) == (pr.ref, str(comment.id), "created")
    assert (asked.comment.body, asked.comment.author.login) == (comment.body, site.login("stranger"))
    pr.review("request_changes", "Not yet")
    reviewed = inbox.next(events.ReviewSubmitted)
    assert (reviewed.actor.login, reviewed.verdict) == (site.login("maintainer"), "request_changes")
    assert reviewed.body == ("" if "reviews" in site.lacks else "Not yet")
    pr.close()
    assert not inbox.next(events.PullClosed).merged
    pr.reopen()
    pr.merge()
    assert inbox.next(events.PullClosed).merged


@pytest.mark.needs("change events")
async def test_each_change_to_a_pull_request_is_told_apart(site, repo, inbox, work):
    repo.push("release")
    work.commit({"app.py": "two\n"})
    pr = repo.open_pull(draft=True)
    inbox.next(events.PullOpened)

    pr.ready()
    assert inbox.next(events.PullReady).head == pr.head
    pr.update(title="Another title")
    assert inbox.next(events.UnhandledEvent).repo == repo.ref
    work.commit({"app.py": "three\n"})
    pr.push(by="maintainer")
    pushed = inbox.next(events.PullPushed)
    assert (pushed.actor.login, pushed.head) == ("maintainer", pr.head)
    pr.update(base="release")
    assert inbox.next(events.PullPushed).head == pr.head
    if "labels" not in site.lacks:
        pr.label("safe")
        labelled = inbox.next(events.Labelled)
        assert (labelled.actor.login, labelled.head, labelled.added in [(), ("safe",)]) == ("maintainer", pr.head, True)
    pr.request_review(site.bot)
    assert inbox.next(events.ReviewRequested).reviewer.login == site.bot
    pr.close()
    pr.reopen()
    assert inbox.next(events.PullReopened | events.PullOpened).head == pr.head


@pytest.mark.needs("issues")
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
    assert (edited.action, edited.comment.author.login) == ("edited", "stranger")
    if "moderation events" not in site.lacks:
        issue.delete(comment)
        assert (edited.actor.login, inbox.next(events.Commented).action) == ("maintainer", "deleted")


async def test_only_the_right_signature_of_the_very_body_verifies(repo, inbox, work):
    work.commit({"app.py": "two\n"})
    repo.open_pull()
    inbox.next(events.PullOpened)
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
    assert "+changed 5" in place.diff_hunk or "reviews" in site.lacks
    assert pr.reactions(pr.inline()[1]) == ([] if "reactions" in site.lacks else [(site.bot, "eyes")])
    person = forge_on(site, "maintainer")
    (thread,) = await person.threads(pr.ref, await person.reviews(pr.ref), by=await forge.me())
    assert (place.first_comment_id in (thread.id, thread.first.id), thread.replies) == (True, (question, answer))
    with pytest.raises(NotFound):
        await forge.reply(pr.ref, "999999", "To nobody")


@pytest.mark.needs("labels")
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

    assert (await forge.repositories())[repo.ref] == await forge.repository_id(repo.ref) != ""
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
    assert "write" in (await problems(forge_on(site, "stranger")))[0].lower()
    assert ["expired" in problem for problem in await problems(wrong)] == [True]
    assert ["exists" in problem for problem in await problems(forge, RepoRef(site.url, "maintainer/no"))] == [True]
    assert pr.comments() == pr.reviews() == pr.checks() == []
    assert len(await forge.recent_pulls(pr.ref.repo, 9)) == 1
