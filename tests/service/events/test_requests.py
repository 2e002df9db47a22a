"""Asking for a review."""

import asyncio
import threading
from dataclasses import replace

import pytest

from nitless.policy.commands import Command
from nitless.service.requests import parse_request
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sites import eventually


@pytest.mark.needs("reactions")
def test_a_writer_gets_eyes_and_a_review_and_a_stranger_gets_nothing(site, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(site)
    pr = open_bug(service.watch(hosted(site, work)), by="stranger", draft=True)
    mention = f"@{site.bot} review this PR"

    ignored = pr.comment(mention, by="stranger")
    service.decides(pr, "user_not_allowed")
    pr.comment(mention, by="bot")
    service.decides(pr, "bot_request")
    assert (pr.reactions(ignored), len(pr.comments()), model.requests) == ([], 2, [])

    asked = pr.comment(mention)
    service.reaches(pr, "complete")
    assert eventually(lambda: pr.reactions(asked)) == [(site.bot, "eyes")]
    assert len(pr.inline()) == 1

    pr.ready(by="stranger")
    work.commit({"other.py": "value = 2\n"})
    pr.push()
    service.decides(pr, "outside_author")
    assert len(model.requests) == 1, "one request admits no later push"


def test_requesting_the_bot_as_reviewer_starts_a_review(gitea, work, model, serve):
    service = serve(gitea, mode="on_request")
    pr = open_bug(service.watch(hosted(gitea, work)))

    pr.request_review(gitea.bot)

    service.reaches(pr, "complete")
    assert service.reviews(pr)[0].requested_by == "maintainer"


def test_a_description_can_ask_for_a_review(gitea, work, model, serve):
    service = serve(gitea, mode="on_request")
    repo, body = service.watch(hosted(gitea, work)), "Shares the total.\n\n/nitless:review"

    by_a_stranger = open_bug(repo, "outside", body=body, by="stranger")
    by_an_agent = open_bug(repo, "nitless/1-share", body=body)
    by_a_writer = open_bug(repo, body=body, draft=True)

    service.reaches(by_a_writer, "complete")
    assert service.reviews(by_a_writer)[0].requested_by == "author"
    assert eventually(by_a_writer.reactions) == [(gitea.bot, "eyes")]
    for pr in (by_a_stranger, by_an_agent):
        service.decides(pr, "on_request")
        assert (service.reviews(pr), pr.reactions(), pr.comments()) == ([], [], [])


def test_a_second_request_joins_the_review_and_a_lost_reaction_stops_nothing(github, work, model, serve):
    model.will(replace(FINDS_THE_BUG, after=(answer := threading.Event())))
    service = serve(github, mode="on_request")
    pr = open_bug(service.watch(hosted(github, work)))
    github.fail("POST", r"/reactions$", status=403, times=2)

    pr.comment("!review")
    assert model.arrived.acquire(timeout=60)
    pr.comment("/nitless:review", by="author")
    service.decides(pr, "joined")
    answer.set()

    service.reaches(pr, "complete")
    assert (len(model.requests), len(pr.inline())) == (1, 1)


def test_a_refusal_says_why_once_and_too_many_requests_are_cut_off(github, work, model, serve):
    service = serve(github, label_filter="ready", commands_per_hour=1)
    pr = open_bug(service.watch(hosted(github, work)))
    github.fail("POST", r"/comments$", after=True)

    def answers():
        return [comment.body for comment in pr.comments() if comment.author == github.bot]

    for _ in range(3):
        pr.comment("!review")
    service.decides(pr, "too_many_requests", times=2)
    pr.label("ready")
    pr.comment("!review", by="author")
    eventually(lambda: len(answers()) == 3 and all(not review.is_active for review in service.reviews(pr)))

    assert sum("needs these labels: ready" in answer for answer in answers()) == 1
    assert sum("`commands_per_hour`, which is 1" in answer for answer in answers()) == 1
    assert service.reasons(pr).count("too_many_requests") == 2, "the limit is for each user"


def test_editing_a_comment_into_a_command_starts_nothing(github, work, model, serve):
    service = serve(github, mode="on_request")
    pr = open_bug(service.watch(hosted(github, work)))

    pr.edit(pr.comment("Hello"), "!review")
    pr.comment("!review", by="stranger")

    service.decides(pr, "user_not_allowed")
    assert service.reviews(pr) == []


async def test_other_work_goes_on_while_the_worst_comment_is_parsed():
    parsing = asyncio.create_task(parse_request("!review\n\n" + "![[](" * 20_000, "nitless"))
    await asyncio.sleep(0)

    assert not parsing.done()
    assert await parsing == Command("review")
