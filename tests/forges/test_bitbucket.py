"""What is particular to each edition of Bitbucket."""

import httpx2
import pytest

from nitless.core import events
from nitless.core.errors import Forbidden, ForgeError, UsageError
from nitless.core.pulls import DraftReview, PullRef, RepoRef
from nitless.forges.bitbucket.hooks import hooks
from nitless.forges.connect import connect
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, counts, open_pull, ours, push, status, thread


def parsed(site):
    return hooks(site.url).parse(*site.events[-1].signed("secret")).event


async def test_bitbucket_org_is_asked_at_its_api_host_with_either_kind_of_token():
    asked = []

    def answer(request):
        asked.append((str(request.url), request.headers["authorization"].split()[0]))
        return httpx2.Response(404)

    async with httpx2.AsyncClient(transport=httpx2.MockTransport(answer)) as http:
        for more in ({}, {"BITBUCKET_EMAIL": "bot@example.invalid"}):
            forge = connect("bitbucket", "https://bitbucket.org", {"BITBUCKET_TOKEN": "canary"} | more, http)
            with pytest.raises(ForgeError):
                await forge.pull(PullRef(RepoRef("https://bitbucket.org", "acme/tool"), 7))

    assert asked == [("https://api.bitbucket.org/2.0/repositories/acme/tool", scheme) for scheme in ("Bearer", "Basic")]


async def test_a_twelve_character_head_is_reviewed_once_and_noticed_when_it_moves(
    bitbucket_cloud, work, model, start, post
):
    pr = open_pull(bitbucket_cloud, work)
    assert (await post(pr)).head == pr.head
    assert (await post(pr)).usage.calls == 0
    assert [(each["refname"], each["url"]) for each in pr.repo.stored.statuses][-1] == ("topic", pr.url)

    review = await start(pr, full=True)
    outcome = await review.examine(await review.record())
    push(pr, {"README.md": "Text.\n"})
    assert (await review.deliver(outcome, None)).superseded


async def test_a_fork_that_we_cannot_read_is_named_in_the_status(bitbucket_cloud, work, model, post):
    pr = open_pull(bitbucket_cloud, work, by="stranger")
    del pr.source.stored.members["bot"]

    report = await post(pr)

    assert (report.status, model.requests) == ("failed", [])
    assert "stranger/demo1" in report.reason.message
    assert all(words in status(pr) for words in ("Review failed", "the token may read"))


async def test_a_copy_of_our_comment_under_our_nickname_is_not_ours(bitbucket_cloud, work, post):
    pr = open_pull(bitbucket_cloud, work)
    await post(pr)
    copy = pr.comment(pr.comments()[0].body, by="stranger")
    pr.delete(pr.comments()[0])

    await post(pr)

    assert pr.comments()[0] == copy
    assert [each.author for each in pr.comments()] == [copy.author, bitbucket_cloud.bot]


async def test_without_admin_rights_only_allowed_users_dismiss_and_the_status_says_so(
    bitbucket_cloud, work, model, post
):
    pr = open_pull(bitbucket_cloud, work)
    pr.repo.stored.members["bot"] = "write"
    model.will(findings(DIVISION))
    await post(pr)
    pr.resolve(thread(pr, DIVISION))

    await post(pr)
    assert (counts(pr), "admin rights" in status(pr)) == ((1, 0, 0), True)

    await post(pr, allowed_users=(bitbucket_cloud.login("maintainer"),))
    assert (counts(pr), len(ours(pr))) == ((0, 0, 1), 1)


async def test_an_access_token_learns_its_account_from_a_pull_request_and_leaves_no_trace(
    bitbucket_cloud, forge_on, pull_on
):
    pr, forge = pull_on(bitbucket_cloud), forge_on(bitbucket_cloud, "actions")
    with pytest.raises(Forbidden, match="API token"):
        await forge.me()

    await forge.pull(pr.ref)

    assert ((await forge.me()).is_bot, pr.stored.notes) == (True, [])


def test_an_update_names_no_pusher_and_our_own_failed_status_is_no_failed_build(bitbucket_cloud, pull_on):
    pr = pull_on(bitbucket_cloud, by="stranger")
    pr.update(title="Edited by a maintainer")
    assert events.actor_of(parsed(bitbucket_cloud)) is None

    pr.fail_ci("tests")
    assert (parsed(bitbucket_cloud).name, parsed(bitbucket_cloud).branch) == ("tests", "topic")
    pr.fail_ci("nitless")
    assert isinstance(parsed(bitbucket_cloud), events.UnhandledEvent)


@pytest.mark.parametrize("edition", ["bitbucket_cloud", "bitbucket_datacenter"])
async def test_a_reply_to_a_reply_is_in_the_same_thread(request, edition, forge_on, pull_on):
    site = request.getfixturevalue(edition)
    pr = pull_on(site)
    pr.review(body="", comments=[("app.py", 5, "First")])
    for text in ("Second", "Third"):
        pr.reply(pr.inline()[-1], text)

    found = await forge_on(site).inline_comments(pr.ref)

    assert [(c.body, place.first_comment_id) for c, place in found] == [
        (c.body, str(pr.inline()[0].id)) for c in pr.inline()
    ]


async def test_an_edit_whose_answer_is_lost_is_not_taken_for_a_conflict(bitbucket_datacenter, forge_on, pull_on):
    pr, forge = pull_on(bitbucket_datacenter), forge_on(bitbucket_datacenter)
    comment = await forge.post_comment(pr.ref, "Before")
    bitbucket_datacenter.fail("PUT", r"/comments/\d+$", after=True)

    await forge.edit_comment(pr.ref, comment, "After")

    assert [each.body for each in pr.comments()] == ["After"]


async def test_an_access_token_goes_alone_and_an_app_password_is_turned_away(bitbucket_cloud, forge_on, pull_on):
    site, pr = bitbucket_cloud, pull_on(bitbucket_cloud)
    site.server.tokens["ATCTT-canary"] = site.server.tokens[site.tokens["actions"]]

    assert (await forge_on(site, env=site.env() | {"BITBUCKET_TOKEN": "ATCTT-canary"}).pull(pr.ref)).is_open
    with pytest.raises(UsageError, match="app password"):
        forge_on(site, env=site.env() | {"BITBUCKET_TOKEN": "ATBB-canary"})


async def test_resolved_and_outdated_threads_take_one_call_to_read(bitbucket_cloud, forge_on, pull_on, work):
    site, pr, forge = bitbucket_cloud, pull_on(bitbucket_cloud), forge_on(bitbucket_cloud)
    pr.review(body="", comments=[("app.py", 5, "First"), ("app.py", 30, "Second")], by="bot")
    for comment in pr.inline():
        pr.resolve(comment)
    work.commit({"app.py": "rewritten\n"})
    pr.push()
    reviews, me = await forge.reviews(pr.ref), await forge.me()
    site.calls.clear()

    threads = await forge.threads(pr.ref, reviews, by=me)

    assert ([each.resolved_by.login for each in threads], len(site.calls)) == ([site.login("maintainer")] * 2, 1)
    assert [place.line for _, place in await forge.inline_comments(pr.ref)] == [None, None]


async def test_a_verdict_on_a_merged_pull_request_can_still_be_marked_dismissed(bitbucket_cloud, forge_on, pull_on):
    pr, forge = pull_on(bitbucket_cloud), forge_on(bitbucket_cloud)
    review = await forge.post_review(await forge.pull(pr.ref), DraftReview(pr.head, "request_changes", "No"))
    pr.merge()

    await forge.dismiss_review(pr.ref, review, "Fixed.")

    assert [each.dismissed for each in pr.reviews()] == [True]


async def test_a_pull_request_that_nobody_has_looked_at_is_reviewed(bitbucket_datacenter, work, post):
    pr = open_pull(bitbucket_datacenter, work, by="stranger")
    assert pr.repo.stored.git("for-each-ref", "refs/pull-requests") == ""

    report = await post(pr)

    assert (report.status, report.head) == ("complete", pr.head)


def test_data_center_may_write_a_date_out_and_name_several_reviewers(bitbucket_datacenter, pull_on):
    site = bitbucket_datacenter
    pull_on(site).update(reviewers=["maintainer", "bot"])
    site.events[-1].payload["pullRequest"]["updatedDate"] = "2026-05-24T14:11:04+0200"

    parts = hooks(site.url).parse(*site.events[-1].signed("secret")).parts()

    assert [part.event.reviewer.login for part in parts] == ["maintainer", "bot"]
