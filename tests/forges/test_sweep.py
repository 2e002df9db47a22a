import time

import pytest

from nitless.core.events import Topic
from tests.running_service import hosted, open_bug


@pytest.mark.every_forge
@pytest.mark.needs("issues")
async def test_a_sweep_finds_what_was_said_on_open_issues_and_pull_requests(site, forge, work):
    work.commit({"app.py": "one\n"})
    repo = site.create_repo(work)
    work.commit({"app.py": "two\n"})
    started = time.time()
    issue, pr = repo.open_issue(), repo.open_pull(body="/nitless:review")
    repo.open_issue().close()
    said = pr.comment("Please look")

    topics = {topic.is_pull: topic for topic in await forge.updated_topics(repo.ref, started)}
    (_, opened), (at, commented) = await forge.events_on(topics[True], started)

    assert (topics[False].number, topics[True].number) == (issue.number, pr.number)
    assert (opened.kind, commented.comment.id) == ("pull_opened", str(said.id))
    assert (opened.unconfirmed_body or opened.body) == ("" if site.kind == "gitlab" else "/nitless:review")
    assert int(started) <= at <= time.time()
    assert await forge.updated_topics(repo.ref, time.time() + 60) == []


@pytest.mark.every_forge
async def test_a_comment_that_has_changed_is_dated_anew_and_not_taken_for_its_authors(site, forge, work):
    pr = open_bug(hosted(site, work))
    said = pr.comment("Looks fine", by="author")
    time.sleep(2)  # Forges keep whole seconds.
    changed = time.time()
    pr.edit(said, "!review")

    [(_, event)] = await forge.events_on(Topic(repo=pr.repo.ref, number=pr.number, is_pull=True), changed)

    assert (event.action, event.comment.body) == ("altered", "!review")


async def test_a_description_or_a_review_that_another_rewrote_is_not_taken_for_its_authors(github, forge_on, work):
    forge, pr = forge_on(github), open_bug(hosted(github, work), body="Mine")
    pr.review(body="Untouched")
    pr.review(body="!review")
    github.hub.find(pr.repo.name).topics[pr.number].reviews[1].editor = "author"

    async def texts():
        found = await forge.events_on(Topic(repo=pr.repo.ref, number=pr.number, is_pull=True), 0)
        return [event.body for _, event in found]

    pr.update(by="author", body="Still mine")
    assert await texts() == ["Still mine", "Untouched", ""]
    pr.update(by="maintainer", body="!review")
    assert await texts() == ["", "Untouched", ""]
