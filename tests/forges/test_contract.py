"""What every forge adapter does for a review."""

import asyncio
from contextlib import nullcontext

import pytest

from nitless.core.errors import Forbidden, ForgeError, NotFound, RateLimited, Rejected, WriteUnconfirmed
from nitless.core.pulls import Anchor, CheckOutcome, DraftComment, DraftReview, PullRef, RepoRef
from nitless.forges.connect import parse_pull_url

pytestmark = pytest.mark.every_forge


def on_line(line, body="nitless: a finding"):
    return DraftComment(Anchor("app.py", "app.py", None, line), body)


async def post(forge, pr, *comments, verdict="comment"):
    return await forge.post_review(
        await forge.pull(pr.ref), DraftReview(pr.head, verdict, "<!-- nitless -->", comments)
    )


async def threads(forge, pr):
    return await forge.threads(pr.ref, await forge.reviews(pr.ref))


def fetched_head(work, source):
    remote = source.head_remote or source.remote
    work.git("-c", f"http.extraHeader=Authorization: {remote.authorization}", "fetch", remote.url, source.head_ref)
    return work.git("rev-parse", "FETCH_HEAD")


async def test_a_pull_request_is_read_through_its_life(site, forge, pull_on, work):
    pr = pull_on(site, title="Count from one", body="Naïve, but right.", draft=True)
    base = work.git("rev-parse", "HEAD~1")
    labels = () if "labels" in site.lacks else ("bug",)
    for label in labels:
        pr.label(label)
    assert parse_pull_url(f"{pr.url}/files#diff-1", site.env()) == (site.kind, pr.ref)

    pull = await forge.pull(pr.ref)
    assert (pull.ref, pull.url, pull.body) == (pr.ref, pr.url, "Naïve, but right.")
    assert (pull.author.login, pull.head) == (site.login("author"), pr.head[: site.hash_length])
    assert (pull.head_branch, pull.base_branch, pull.default_branch) == ("topic", "main", "main")
    assert (pull.is_open, pull.is_draft, pull.is_private, pull.from_fork) == (True, True, True, False)
    assert pull.labels == labels

    pr.ready()
    work.git("commit", "--amend", "--message", "Again")
    pr.push(force=True)
    pull = await forge.pull(pr.ref)
    assert (pull.title, pull.is_draft, pull.head) == ("Count from one", False, pr.head[: site.hash_length])
    assert fetched_head(work, await forge.source(pull)) == pr.head

    pr.merge()
    pull = await forge.pull(pr.ref)
    assert (pull.is_open, pull.base) == (False, base)
    assert fetched_head(work, await forge.source(pull)) == pr.head


async def test_a_forks_head_is_fetched_even_when_called_main(site, forge, pull_on, work):
    pr = pull_on(site, by="stranger", branch="main")

    pull = await forge.pull(pr.ref)
    source = await forge.source(pull)

    assert pull.from_fork
    assert fetched_head(work, source) == pr.head
    assert site.tokens["bot"] not in source.remote.url + repr(source)


async def test_a_first_review_takes_few_calls(site, forge, pr):
    assert (await forge.me()).login == site.bot
    await forge.pull(pr.ref)
    check = await forge.open_check(pr.ref.repo, pr.head)
    assert [each.state for each in pr.checks()] == ["pending"]
    assert await asyncio.gather(forge.comments(pr.ref), threads(forge, pr)) == [[], []]
    posted = await post(
        forge,
        pr,
        on_line(5),
        DraftComment(Anchor("app.py", "app.py", 7, 7), "context"),
        DraftComment(Anchor("app.py", "app.py", None, 30, start=28), "range"),
        DraftComment(Anchor("gone.py", "gone.py", 2, None), "deleted"),
        DraftComment(Anchor("my dir/naïve.py", "my dir/naïve.py", None, 1), "odd path"),
    )
    await forge.post_comment(pr.ref, "Status")
    await forge.close_check(pr.ref.repo, check, CheckOutcome("success", "5 findings", "Details"))

    assert len(site.calls) <= (16 if "reviews" in site.lacks else 10)
    assert [(c.path, c.side, c.line) for c in pr.inline()] == [
        ("app.py", "new", 5),
        ("app.py", "new", 7),
        ("app.py", "new", 30),
        ("gone.py", "old", 2),
        ("my dir/naïve.py", "new", 1),
    ]
    places = [place for _, place in await forge.inline_comments(pr.ref)]
    assert [place.line for place in places] == [5, 7, 30, None, 1]
    # With offsets, a range hangs on its last line alone.
    spans = forge.capabilities.ranges and forge.capabilities.suggestions != "offsets"
    assert pr.inline()[2].start == places[2].start_line == (28 if spans else None)
    assert [(r.author, r.verdict, r.head) for r in pr.reviews()] == [(site.bot, "comment", pr.head)]
    assert next((review.id, review.url) for review in await forge.reviews(pr.ref)) == (posted.id, posted.url)
    assert [(each.state, each.title) for each in pr.checks()] == [("success", "5 findings")]


async def test_a_check_is_closed_by_another_process_with_any_text(site, forge, forge_on, pr):
    for conclusion in ("neutral", "failure"):
        check = await forge.open_check(pr.ref.repo, pr.head)
        await forge_on(site).close_check(pr.ref.repo, check, CheckOutcome(conclusion, "Why 🙂\n" * 99, "é" * 70_000))
        assert [each.state for each in pr.checks()] == [conclusion]


async def test_a_long_conversation_is_read_whole_and_one_comment_is_edited(site, forge, pr):
    for number in range(104):
        pr.comment(f"Remark {number}", by="stranger")
    ours = await forge.post_comment(pr.ref, "x" * forge.capabilities.max_body)
    await forge.edit_comment(pr.ref, ours, "Edited")
    pr.dislike(pr.comments()[-1], by="author")

    comments = await forge.comments(pr.ref)

    assert [comment.body for comment in comments] == [*(f"Remark {number}" for number in range(104)), "Edited"]
    assert (comments[-1].id, comments[-1].author) == (ours.id, await forge.me())
    assert [user.login for user in await forge.dislikers(pr.ref, ours)] == [site.login("author")]
    assert await forge.dislikers(pr.ref, comments[0]) == []


@pytest.mark.needs("reviews")
async def test_reviews_are_read_past_the_first_page(site, forge, pr):
    bodies = [f"Review {number}" for number in range({"gitea": 51}.get(site.kind, 101))]
    pr.review(None, "Unfinished", by="author")
    for body in bodies:
        pr.review(body=body)

    assert [review.body for review in await forge.reviews(pr.ref)] == bodies


async def test_our_threads_show_what_people_did_even_once_outdated(site, forge, pr, work):
    pr.review(comments=[("app.py", 4, "Not ours")])
    unchanged = DraftComment(Anchor("app.py", "app.py", 6, 6), "disliked")
    await post(forge, pr, on_line(5, "resolved"), unchanged, on_line(30, "answered"))
    await post(forge, pr, on_line(5, "another on the same line"))
    _, resolved, disliked, answered, _ = pr.inline()
    pr.resolve(resolved)
    pr.dislike(disliked, by="stranger")
    pr.reply(answered, "It is meant so.", by="author")
    work.commit({"app.py": "rewritten\n"})
    pr.push()

    found = await threads(forge, pr)

    assert [thread.first.body for thread in found] == ["resolved", "disliked", "answered", "another on the same line"]
    objectors = [[site.role(user.login) for user in (t.resolved_by, *t.disliked_by) if user] for t in found]
    assert (objectors, bool(found[0].resolved_by)) == ([["maintainer"], ["stranger"], [], []], True)
    assert [(site.role(reply.author.login), reply.body) for thread in found for reply in thread.replies] == [
        ("author", "It is meant so.")
    ]
    assert found[2].replies


async def test_a_thread_is_edited_and_where_the_forge_can_resolved_and_reopened(forge, pr):
    await post(forge, pr, on_line(5))
    (thread,) = await threads(forge, pr)

    await forge.edit_comment(pr.ref, thread.first, "Fixed")
    assert pr.inline()[0].body == "Fixed"

    if forge.capabilities.resolves_threads:
        await forge.resolve_thread(pr.ref, thread)
        assert (await threads(forge, pr))[0].resolved_by == await forge.me()
        await forge.reopen_thread(pr.ref, thread)
    else:
        with pytest.raises(Forbidden, match="cannot resolve"):
            await forge.resolve_thread(pr.ref, thread)
    assert not pr.inline()[0].resolved


async def test_a_newer_verdict_supersedes_the_older(forge, pr):
    remark = await post(forge, pr)
    block = await post(forge, pr, on_line(5), verdict="request_changes")
    approval = await post(forge, pr, verdict="approve")
    for review in (block, block, remark):
        await forge.dismiss_review(pr.ref, review, "Superseded")

    assert (block.verdict, approval.verdict) == ("request_changes", "approve")
    dismissed = {review.id: review.dismissed for review in await forge.reviews(pr.ref)}
    assert [dismissed[review.id] for review in (remark, block, approval)] == [False, True, False]


async def test_an_approval_of_our_own_pull_request_posts_as_a_comment(site, forge_on, pr):
    posted = await post(forge_on(site, "author"), pr, on_line(5), verdict="approve")

    assert posted.verdict == "comment"
    assert len(pr.inline()) == 1


@pytest.mark.parametrize("listed_first", [True, False])
async def test_our_leftover_draft_is_neither_in_the_way_nor_published(forge, pr, listed_first):
    pr.review(None, "<!-- nitless -->", [("app.py", 30, "Half posted by nitless")], by="bot")
    if listed_first:
        assert await forge.reviews(pr.ref) == []

    await post(forge, pr, on_line(5))

    assert [comment.line for comment in pr.inline()] == [5]


async def test_a_persons_draft_under_a_lent_token_is_left_alone(site, forge_on, pr):
    pr.review(None, "Notes", [("app.py", 30, "An hour of thought")], by="maintainer")

    # Where a comment needs no review, ours go past the draft.
    with nullcontext() if "reviews" in site.lacks else pytest.raises(Rejected, match="unfinished review"):
        await post(forge_on(site, "maintainer"), pr, on_line(5))

    assert "Notes" in pr.drafts()
    assert [comment.line for comment in pr.inline()] == ([5] if "reviews" in site.lacks else [])


async def test_writers_are_told_from_readers(site, forge, pr):
    logins = [*map(site.login, ("maintainer", "Author", "stranger", "nobody", "auth")), "dependabot[bot]"]

    assert [await forge.can_write(pr.ref.repo, login) for login in logins] == [True, True, *[False] * 4]
    with pytest.raises(NotFound):
        await forge.can_write(RepoRef(pr.ref.repo.site, "maintainer/missing"), site.login("author"))


@pytest.mark.parametrize("status", [502, None])
async def test_a_write_of_unknown_fate_is_not_repeated(site, forge, pr, status):
    site.fail("GET", r"/pulls/\d+$", status, times=2)
    site.fail("POST", "/reviews$", status, after=True)

    with pytest.raises(WriteUnconfirmed):
        await post(forge, pr, on_line(5))

    assert len(await forge.reviews(pr.ref)) == len(pr.inline()) == 1


async def test_a_short_rate_limit_is_waited_out_and_a_long_one_reported(site, forge, pr, clock):
    site.fail("POST", "/comments$", 403, headers={"Retry-After": "60"})
    await forge.post_comment(pr.ref, "Once")
    site.fail("POST", "/comments$", 429, headers={"Retry-After": "900"})
    with pytest.raises(RateLimited) as limited:
        await forge.post_comment(pr.ref, "Never")

    assert (clock.waits, limited.value.retry_after) == ([60], 900)
    assert [comment.body for comment in pr.comments()] == ["Once"]


async def test_a_renamed_repository_is_followed(site, forge, pr):
    old = pr.ref
    pr.repo.rename(f"Renamed-{old.repo.name.rpartition('/')[2]}")

    await forge.post_comment(pr.ref if "moved writes" in site.lacks else old, "Still here")

    assert (await forge.pull(old)).ref == pr.ref
    assert (await forge.pull(PullRef(RepoRef(old.repo.site, pr.repo.name.upper()), old.number))).ref == pr.ref
    assert [comment.body for comment in pr.comments()] == ["Still here"]


async def test_without_a_token_a_public_pull_request_can_only_be_read(site, forge_on, pull_on):
    pr = pull_on(site, private=False)
    forge = forge_on(site, env={name: value for name, value in site.env().items() if "TOKEN" not in name})
    variable = f"{site.kind.upper()}_TOKEN"

    pull = await forge.pull(pr.ref)

    assert (pull.is_private, (await forge.source(pull)).remote.authorization) == (False, None)
    if "public comments" not in site.lacks:
        assert await forge.reviews(pr.ref) == await forge.comments(pr.ref) == []
    with pytest.raises(Forbidden, match=variable):
        await forge.me()
    with pytest.raises(Forbidden, match=variable):
        await forge.post_comment(pr.ref, "Hello")


async def test_each_failure_names_its_cause_in_one_line(site, forge, forge_on, pr):
    variable = f"{site.kind.upper()}_TOKEN"
    with pytest.raises(Forbidden, match=f"expired: set {variable}") as expired:
        await forge_on(site, env=site.env() | {variable: "canary-of-no-account"}).pull(pr.ref)
    with pytest.raises(NotFound, match="Check that it exists") as missing:
        await forge.pull(PullRef(pr.ref.repo, 99))
    with pytest.raises(Forbidden, match="Check that the token has") as reader:
        await forge_on(site, "read-only" if "read-only" in site.tokens else "stranger").open_check(pr.ref.repo, pr.head)
    site.fail("GET", "/comments$", 503, times=9)
    with pytest.raises(ForgeError, match="503") as outage:
        await forge.comments(pr.ref)

    for failure in (expired, missing, reader, outage):
        assert "\n" not in str(failure.value)
        assert "canary" not in str(failure.value)
