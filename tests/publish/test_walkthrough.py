"""What helps a human reviewer: the walkthrough, the links to comments, and `describe`."""

import json
import re

import pytest

from nitless.core.history import ReviewedPatch
from nitless.core.report import FileNote
from nitless.policy.commands import parse_comment
from nitless.publish.commands import describe
from nitless.publish.description import with_section, without_section
from nitless.publish.markers import visible_text
from tests.fakes.model import Say, findings
from tests.pull_stories import DIVISION, INDEX, open_pull, push, status


def answer(*found, **notes):
    walkthrough = [{"file": f"{name}.py", **note} for name, note in notes.items()]
    return Say(json.dumps({"summary": "Adds two sums.", "findings": found, "walkthrough": [*walkthrough, 7, {}]}))


@pytest.mark.every_forge
async def test_the_walkthrough_outlasts_a_push_and_goes_into_the_description(site, work, model, post, start):
    pr = open_pull(site, work, body="My own words.")
    assert "no complete review" in await describe(await start(pr))
    sums = {"group": "Sums", "change": "Adds `mean` @maintainer <img>", "check": "Is a list always given?"}
    model.will(answer(INDEX, DIVISION, stats=sums, far={"group": "Sums", "change": "Never changed"}))
    await post(pr)

    text, review = status(pr), await start(pr)
    order = ["Adds two sums.", "Division by zero", "Index is past", "Walkthrough", "`stats.py`: Adds", "Look hardest"]
    assert sorted(order, key=text.index) == order
    assert not any(each in text for each in ("Never changed", "@maintainer", "<img"))
    links = set(re.findall(r"\[comment\]\((.*?)\)", text))
    assert len(links) == 2 and links == {entry.posted.url for entry in (await review.record()).entries}
    if review.forge.capabilities.groups_comments:
        assert visible_text(pr.reviews()[0].body).startswith("2 new findings at")
    assert await describe(review) is None

    push(pr, {"report.py": "print(1)\n"})
    model.will(answer(report={"group": "Output", "change": "Prints one"}))
    await post(pr)
    assert "My own words." in model.requests[-1].text and "Summary by nitless" not in model.requests[-1].text
    review = await start(pr)
    await review.refresh()
    assert status(pr).index("`stats.py`: Adds") < status(pr).index("`report.py`: Prints one")

    assert await describe(review) is None
    body = (await review.forge.pull(pr.ref)).body
    assert (without_section(body), body.count("Adds two sums."), "Prints one" in body) == ("My own words.", 1, True)
    assert not await review.forge.is_protected(pr.ref.repo, "topic")


@pytest.mark.parametrize("html", [True, False])
def test_describe_keeps_every_word_of_the_author_and_gives_no_command(html):
    end = "<!-- nitless:1:description-end -->"
    notes = (FileNote("a.py", "!stop", f"Fixes #3 {end}"), FileNote("b.py", "/nitless:pause", "@bot fix"))
    reviewed = ReviewedPatch("a" * 40, "b" * 40, "", f"!review\n\n/merge\n{end}\n```\nx", walkthrough=notes)
    body = with_section("Before  \n", reviewed, html=html)
    assert parse_comment(body, "bot") is None and "Fixes #3" not in body

    edited = f"{body}\n\nAfter".replace("\n", "\r\n")
    again = with_section(edited, ReviewedPatch("a" * 40, "c" * 40, "", "New."), html=html)
    assert again.startswith("Before  \r\n") and again.endswith("\r\n\r\nAfter") and "review" not in again

    no_end = body.rpartition("\n")[0] + "\nMine"
    assert with_section(with_section(no_end, reviewed, html=html), reviewed, html=html).startswith(no_end)


async def test_auto_approve_alone_approves_and_withdraws_but_never_blocks(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(), findings(DIVISION))
    await post(pr, auto_approve=True)
    assert [(review.verdict, review.dismissed) for review in pr.reviews()] == [("approve", False)]

    await post(pr, auto_approve=True, full=True)
    assert [review.verdict for review in pr.reviews() if not review.dismissed] == ["comment"]
