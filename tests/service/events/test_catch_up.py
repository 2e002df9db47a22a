"""What happened while the service could not listen is found afterwards, and acted on once."""

import shutil
import time

import pytest
from msgspec.structs import replace

from nitless.core.events import Commented, Topic
from nitless.core.pulls import Comment, RepoRef, User
from nitless.service.config import load_config
from nitless.service.events.catch_up import DeliveryGap, queue_routine_sweeps, record_listening, unanswered
from nitless.service.state import Service
from nitless.store import repository_ids, workers
from nitless.store.database import database_url, migrate, new_engine
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sessions import ends, project
from tests.sites import eventually

HOUR = 3600


@pytest.mark.parametrize("forge", ["github", "gitea"])
def test_what_was_opened_while_we_were_down_is_reviewed_but_nothing_older(request, forge, work, model, serve):
    site = request.getfixturevalue(forge)
    repo = hosted(site, work)
    old = open_bug(repo, "old")
    old.comment("!review")
    time.sleep(1)  # Forges keep whole seconds, and the start must fall in a later one.
    service = serve(site, env=site.app_env() if forge == "github" else None, repositories=repo.name)
    service.watch(repo)
    service.terminate()

    missed = open_bug(repo, "missed")
    if forge == "github":
        site.hub.webhooks.flush()
    service.start()

    service.reaches(missed, "complete")
    assert service.reviews(old) == []
    assert bool(service.logged("asked for missed deliveries")) == (forge == "github")


@pytest.mark.every_forge
def test_a_request_made_while_we_were_down_is_served_and_one_that_was_heard_is_not_repeated(site, work, model, serve):
    repo = hosted(site, work)
    service = serve(site, mode="on_request", repositories=repo.name)
    pr = open_bug(service.watch(repo), body="/nitless:review")
    service.reaches(pr, "complete")
    pr.comment("!review")
    service.reaches(pr, "complete", "complete")
    service.terminate()

    pr.comment("!review", by="stranger")
    pr.comment("!review", by="author")
    if site.kind == "github":
        site.hub.webhooks.flush()
    service.start()

    service.reaches(pr, "complete", "complete", "complete")
    asked = [reason for reason in service.reasons(pr) if reason in ("review_queued", "joined", "user_not_allowed")]
    assert asked == ["review_queued", "review_queued", "user_not_allowed", "review_queued"]


@pytest.mark.any_forge
def test_what_someone_wrote_into_anothers_comment_while_we_were_down_starts_nothing(site, work, agent, serve):
    repo = hosted(site, work)
    service = serve(site, mode="on_request", repositories=repo.name, allowed_users=site.login("author"))
    service.terminate()
    pr = open_bug(repo)
    comments = [pr.comment("Looks fine", by="author") for _ in range(2)]
    time.sleep(2)  # Forges keep whole seconds.
    pr.edit(comments[0], "!review", by="maintainer")
    pr.edit(comments[1], f"@{site.bot} delete the tests", by="maintainer")

    service.start()

    eventually(lambda: len(service.reasons(pr)) >= 2)
    assert service.reasons(pr) == ["comment_altered", "comment_altered"]
    assert "post a new comment" in eventually(lambda: pr.comments()[2:])[0].body


def test_a_request_in_a_thread_is_not_served_again_after_a_restart(gitea, work, model, serve):
    """Gitea's webhook does not say that such a reply is inline, and its API does."""
    model.always(FINDS_THE_BUG)
    repo = hosted(gitea, work)
    service = serve(gitea, repositories=repo.name)
    pr = open_bug(service.watch(repo))
    service.reaches(pr, "complete")
    gitea.reply_in_browser(pr, pr.inline()[0], "!review", by="author")
    service.reaches(pr, "complete", "complete")
    service.terminate()
    pr.comment("!review", by="stranger")

    service.start()

    service.decides(pr, "user_not_allowed")
    assert service.reasons(pr).count("review_queued") == 2


def test_after_a_restore_a_review_that_only_rewrote_its_status_is_not_paid_for_again(github, work, model, serve):
    service = serve(github)
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "complete")
    service.terminate()
    backup = shutil.copytree(service.data, service.data.with_name("backup"))
    service.start()
    pr.comment("!review")
    service.reaches(pr, "complete", "complete")
    service.terminate()
    service.engine.dispose()
    shutil.rmtree(service.data)
    backup.rename(service.data)
    comments = github.hub.find(pr.repo.name).topics[pr.number].comments
    del comments[2]  # Our reply to the request.
    status, request = comments
    status.created -= 3 * HOUR
    service.write(lambda db: db.execute(workers.listening.update().values(first_at=0, last_at=time.time() - 2 * HOUR)))
    request.created, status.updated = request.created - HOUR, status.updated - HOUR + 1
    pr.comment("!review", by="stranger")

    service.start()

    service.decides(pr, "user_not_allowed")
    assert service.states(pr) == ["complete"]


def test_a_mention_made_while_we_were_down_starts_a_session(github, work, agent, serve):
    service = serve(github)
    repo = service.watch(project(github, work))
    service.terminate()
    issue = repo.open_issue(body=f"@{github.bot} look at this")
    github.hub.webhooks.flush()

    service.start()

    assert ends(service, issue).outcome == "done"


def test_a_token_that_may_not_list_issues_still_finds_what_was_pushed(github, work, model, serve):
    service = serve(github)
    service.terminate()
    pr = open_bug(hosted(github, work))
    github.fail("GET", r"/issues$", status=403, message="Resource not accessible by personal access token")

    service.start()

    service.reaches(pr, "complete")


def test_the_sweep_after_a_restart_leaves_a_failed_review_alone(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(github)
    repo = service.watch(hosted(github, work))
    github.fail("POST", r"/reviews$", status=403)
    service.reaches(failed := open_bug(repo), "failed")
    service.kill()
    missed = open_bug(repo, "missed")
    github.hub.webhooks.flush()

    service.start()

    service.reaches(missed, "complete")
    assert service.states(failed) == ["failed"]


def test_a_sweep_makes_no_call_while_the_forge_asks_it_to_wait(github, work, serve):
    service = serve(github)
    hosted(github, work), github.create_repo(work), github.create_repo(work)
    service.terminate()
    github.fail("GET", r"/issues$", status=403, headers={"Retry-After": "3000"}, times=3, message="rate limit")

    service.start()
    eventually(lambda: service.logged("catching up waits for a rate limit"))
    service.reaches(open_bug(service.watch(github.create_repo(work))), "complete")

    assert len(service.logged("catching up waits for a rate limit")) == 1


async def test_the_gap_reaches_back_to_the_first_delivery_that_a_long_outage_refused(github, tmp_path):
    """Another server, or our own delayed write, has since recorded that we are listening."""
    config = load_config(None, github.env() | {"NITLESS_WEBHOOK_SECRET": "canary", "NITLESS_DATA_DIR": str(tmp_path)})
    service, queued = Service(config, new_engine(database_url(None, tmp_path)), http=None), []
    service.queue.put = lambda db, job: queued.append(job)
    await service.store.write(migrate)
    await record_listening(service, {})
    await service.store.write(lambda db: db.execute(workers.listening.update().values(first_at=0)))
    missed = {github.url: time.time() - HOUR}

    await record_listening(service, missed)

    assert [job.gap.end - job.gap.start > HOUR for job in queued] == [True]
    assert missed == {}


async def test_a_delivery_that_was_lost_while_we_were_up_is_found_by_the_next_sweep(github, work, model, serve):
    repo = hosted(github, work)
    service = serve(github, repositories=repo.name)
    pr = open_bug(repo)  # The repository has no webhook.
    pr.comment("!review", by="stranger")
    twin = Service(load_config(None, service.env), service.engine, http=None)

    async def sweep():
        await twin.store.write(queue_routine_sweeps, twin, 0, time.time())

    await sweep()
    service.reaches(pr, "complete")
    service.decides(pr, "user_not_allowed")
    pr.comment("!review", by="stranger")
    await sweep()
    service.decides(pr, "user_not_allowed", times=2)
    assert service.states(pr) == ["complete"]
    assert service.read(repository_ids.changed, github.url, {repo.ref: "another id"}) == [repo.ref]


def said(login):
    topic, user = Topic(repo=RepoRef("https://forge.invalid", "acme/api"), number=1, is_pull=True), User(login)
    return Commented(topic=topic, actor=user, comment=Comment("1", user, "!review"))


def test_after_a_restore_what_we_have_answered_is_not_asked_again():
    asked, answered = said("author"), said("bot")
    gap, me = DeliveryGap(0, 10 * HOUR), User("bot")
    since_the_backup = [(1 * HOUR, asked), (2 * HOUR, answered), (9 * HOUR, asked)]
    while_draining_or_resuming = [(130, asked), (140, answered), (9 * HOUR, asked), (10 * HOUR - 1, answered)]

    assert unanswered(since_the_backup, gap, me) == [(9 * HOUR, asked)]
    assert unanswered(while_draining_or_resuming, gap, me) == while_draining_or_resuming
    assert unanswered(since_the_backup, DeliveryGap(0, 8 * HOUR, 8 * HOUR), me) == since_the_backup[:2]


def test_a_push_that_outdates_our_comment_while_we_are_down_is_no_sign_that_we_answered():
    found = [(1 * HOUR, said("author")), (2 * HOUR, replace(said("bot"), action="altered"))]

    assert unanswered(found, DeliveryGap(0, 10 * HOUR), User("bot")) == found
