"""Which pull requests the service reviews by itself, told through real webhooks."""

import threading
from dataclasses import replace

import pytest

from nitless.store import reviews
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sites import eventually


def test_a_new_pull_request_is_reviewed_once_and_again_after_a_push(site, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(site)
    pr = open_bug(service.watch(hosted(site, work)))

    service.reaches(pr, "complete")

    assert [(comment.path, comment.line) for comment in pr.inline()] == [("app.py", 2)]
    assert [check.state for check in pr.checks()] == ["success"]
    assert len(model.requests) == 1
    (review,) = service.reviews(pr)
    assert (review.findings, review.usd, review.model, review.author) == (1, 0.01, "fake-model", pr.author)
    assert service.read(reviews.report_of, review.id).findings[0].title == "Division by zero"

    work.commit({"other.py": "value = 2\n"})
    pr.push()
    service.reaches(pr, "complete", "complete")

    assert len(pr.inline()) == len(pr.comments()) == 1


def test_a_new_head_stops_the_old_review_which_posts_nothing(gitea, work, model, serve):
    model.will(replace(FINDS_THE_BUG, after=threading.Event()))
    service = serve(gitea)
    pr = open_bug(service.watch(hosted(gitea, work)))
    old_head = pr.head
    assert model.arrived.acquire(timeout=60)

    work.commit({"app.py": "total = 1\nshare = total / 2\n"})
    pr.push()
    service.reaches(pr, "superseded", "complete")

    assert (pr.inline(), pr.reviews()) == ([], [])
    assert [check.state for check in pr.repo.checks(old_head)] == ["neutral"]
    assert [check.state for check in pr.checks()] == ["success"]
    assert service.reviews(pr)[0].usd > 0, "the provider may still bill the call that was cut off"


def test_a_burst_of_pushes_makes_one_review(github, work, model, serve):
    service = serve(github, push_quiet_seconds=3600)
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "complete")

    for number in (2, 3, 4):
        work.commit({"other.py": f"value = {number}\n"})
        pr.push()
        service.decides(pr, "review_queued", times=number)
    service.reaches(pr, "complete", "superseded", "superseded", "queued")
    pr.comment("/nitless:review")  # Nobody has to sit out the quiet time.

    service.reaches(pr, "complete", "superseded", "superseded", "complete")
    assert len(model.requests) == 2


@pytest.mark.needs("reopening events")
def test_a_draft_is_reviewed_when_it_is_ready_and_again_when_reopened(site, work, model, serve):
    service = serve(site)
    pr = open_bug(service.watch(hosted(site, work)), draft=True)
    service.decides(pr, "draft")
    assert (pr.comments(), pr.checks(), model.requests) == ([], [], [])

    pr.ready()
    service.reaches(pr, "complete")
    pr.close()
    pr.reopen()

    eventually(lambda: [review.is_active for review in service.reviews(pr)] == [False, False])
    assert len(model.requests) == 1, "nothing changed, so the second review is free"


@pytest.mark.needs("labels")
def test_an_outsider_is_reviewed_once_a_trigger_user_adds_the_label(site, work, model, serve):
    service = serve(site, outside_authors="labelled")
    pr = open_bug(service.watch(hosted(site, work)), by="stranger")
    service.decides(pr, "outside_author")
    assert (pr.comments(), pr.checks()) == ([], [])

    pr.label("nitless:review")
    service.reaches(pr, "complete")

    pr.label("documentation")
    service.decides(pr, "other_label")
    assert len(model.requests) == 1


def test_the_label_admits_nobody_when_it_comes_from_someone_who_is_no_trigger_user(github, work, model, serve):
    service = serve(github, outside_authors="labelled", allowed_users="maintainer")
    pr = open_bug(service.watch(hosted(github, work)), by="stranger")

    pr.label("nitless:review", by="author")

    service.decides(pr, "outside_author", times=2)
    assert service.reviews(pr) == []


def test_a_push_by_someone_who_is_not_let_in_is_not_reviewed(github, work, model, serve):
    service = serve(github, allowed_users="author")
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "complete")

    work.commit({"other.py": "value = 2\n"})
    pr.push(by="maintainer")
    service.decides(pr, "outside_pusher")
    pr.close(by="author")
    pr.reopen(by="author")

    service.decides(pr, "outside_pusher", times=2)
    assert len(model.requests) == 1


@pytest.mark.needs("labels")
def test_the_skip_label_gives_a_passing_check_until_it_is_taken_off(site, work, model, serve):
    service = serve(site)
    pr = open_bug(service.watch(hosted(site, work)), draft=True)
    service.decides(pr, "draft")
    pr.label("nitless:skip")
    pr.ready()

    passing = "neutral" if site.kind == "github" else "success"
    eventually(lambda: [check.state for check in pr.checks()] == [passing])
    assert model.requests == []

    pr.unlabel("nitless:skip")
    service.reaches(pr, "complete")
    assert [check.state for check in pr.checks()] == ["success"]


def test_a_skipped_pull_request_does_not_paint_over_the_check_that_another_got_for_the_same_commit(
    github, work, model, serve
):
    model.always(FINDS_THE_BUG)
    service = serve(github, fail_on="high")
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "complete")
    twin = pr.repo.open_pull("twin", draft=True)
    twin.label("nitless:skip")
    twin.ready()
    service.decides(twin, "skip_label")

    twin.close()
    twin.comment("!review")
    eventually(twin.comments)  # The refusal is posted after any check that was queued.
    assert [check.state for check in pr.checks()] == ["failure"]


def test_closing_a_pull_request_stops_its_review(github, work, model, serve):
    model.will(replace(FINDS_THE_BUG, after=threading.Event()))
    service = serve(github)
    pr = open_bug(service.watch(hosted(github, work)))
    assert model.arrived.acquire(timeout=60)

    pr.close()

    service.reaches(pr, "cancelled")
    assert ([check.state for check in pr.checks()], pr.comments()) == (["neutral"], [])


def test_each_repository_follows_its_own_settings(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    config = """
    [repository."maintainer/demo1"]
    post = false
    [repository."maintainer/demo2"]
    mode = "on_request"
    [repository."maintainer/demo3"]
    model = "other-model"
    """
    service = serve(github, config=config, repositories="maintainer/*,!maintainer/demo4")
    work.commit({"app.py": "total = 1\n"})
    repos = [service.watch(github.create_repo(work)) for _ in range(4)]
    silent, on_request, other_model, shut_out = map(open_bug, repos)

    service.reaches(silent, "complete")
    service.decides(on_request, "on_request")
    service.reaches(other_model, "complete")
    service.decides(shut_out, "out_of_scope")

    assert service.reviews(silent)[0].findings == 1
    assert not [call for call in github.calls if "demo1" in call and not call.startswith("GET")]
    assert not [call for call in github.calls if "demo2" in call or "demo4" in call]
    assert sorted(request.model for request in model.requests) == ["fake-model", "other-model"]


def test_one_deployment_serves_two_forges_which_share_no_scope(github, gitea, work, model, serve):
    env = github.env() | {f"WORK_{name}": value for name, value in gitea.env().items()}
    config = '[forge.work]\nkind = "gitea"\nrepositories = ["maintainer/*"]\n'
    service = serve(github, env=env, config=config, repositories=None)
    on_github, on_gitea = service.watch(hosted(github, work)), service.watch(gitea.create_repo(work), "work")

    ignored, reviewed = open_bug(on_github), open_bug(on_gitea)

    service.decides(ignored, "out_of_scope")
    service.reaches(reviewed, "complete")


def test_the_acl_file_is_read_for_each_event_and_nothing_starts_without_it(github, work, model, serve, tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("maintainer => stranger\n")
    service = serve(github, repositories=None, acl_file=acl)
    repo = service.watch(hosted(github, work))

    outsider, writer = open_bug(repo, "one", by="stranger"), open_bug(repo, "two")
    service.reaches(outsider, "complete")
    service.decides(writer, "outside_author")
    outsider.comment("/nitless:review", by="stranger")
    service.decides(outsider, "user_not_allowed")

    acl.unlink()
    service.decides(open_bug(repo, "three", by="stranger"), "could_not_decide")
    assert len(model.requests) == 1


def test_nothing_starts_while_a_permission_cannot_be_read(github, work, model, serve):
    service = serve(github)
    repo = service.watch(hosted(github, work))
    github.fail("GET", r"/permission$", status=403, message="Resource not accessible by integration")

    pr = open_bug(repo)

    service.decides(pr, "could_not_decide")
    assert service.reviews(pr) == []


def test_an_app_reviews_with_its_installation_token_and_lets_go_when_removed(github, work, model, serve):
    model.will(FINDS_THE_BUG, replace(FINDS_THE_BUG, after=threading.Event()))
    service = serve(github, env=github.app_env())
    repo = service.watch(hosted(github, work))
    first = open_bug(repo, "one")
    service.reaches(first, "complete")
    assert [comment.author for comment in first.inline()] == [github.bot]
    second = open_bug(repo, "two")
    eventually(lambda: len(model.requests) == 2)

    github.uninstall()
    installation = {"id": 1, "account": {"login": "maintainer"}}
    github.hub.emit(
        github.hub.find(repo.name), "maintainer", "installation", {"action": "deleted", "installation": installation}
    )

    service.reaches(second, "cancelled")


def test_a_merge_queue_commit_gets_its_check_with_no_review(github, work, model, serve):
    service = serve(github)
    repo = service.watch(hosted(github, work))
    commit = work.git("rev-parse", "HEAD")

    payload = {"action": "checks_requested", "merge_group": {"head_sha": commit}}
    github.hub.emit(github.hub.find(repo.name), "maintainer", "merge_group", payload)

    eventually(lambda: [check.state for check in repo.checks(commit)] == ["success"])
    assert model.requests == []
